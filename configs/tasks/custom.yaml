name: custom
kind: in_order
# One entry per task: a value of the setting that the environment's own schedule changes, such as
# [100, 80, 100], or a mapping of any settings, such as [{pipe_gap: 100}, {pipe_gap: 80}].
settings: []
