agent:
  implementation: everplay.agents.MERDQN
  name: mer_dqn
  net_arch:
  - 8
  optimizer: sgd
  policy: MlpPolicy
  learning_rate: 0.03
  batch_size: 16
  learning_starts: 20
  gamma: 0.98
  n_steps: 4
  double_q: false
  averaging: 0.0003
  weight_decay: 1.2e-05
  train_freq: 1
  gradient_steps: 1
  target_update_interval: 250
  tau: 1.0
  max_grad_norm: 10.0
  exploration_initial_eps: 1.0
  exploration_final_eps: 0.02
  exploration_frames: 5000
  exploration_fraction: null
  reward_floor: -1.0
  reward_scale: 1.0
  shared_frames: false
  recent_share: 0.0
  batches: 1
  within_rate: 0.8
  across_rate: 1.0
env:
  name: catcher
  id: everplay/Catcher-v0
  backend: native
  size: 640
  schedule:
  - fall_speed: 0.608
  - fall_speed: 0.638
  - fall_speed: 0.668
  - fall_speed: 0.698
  - fall_speed: 0.728
  - fall_speed: 0.758
tasks:
  kind: in_order
  name: paper
obs:
  name: state
  kind: state
frames_per_task: 50
memory_slots: 40
evaluation:
  episodes: 1
  points_per_task: 1
  max_frames: 100
seed: 0
device: auto
engine: auto
threads: 1
render: false
config_dir: null
checkpoint_seconds: 300.0
