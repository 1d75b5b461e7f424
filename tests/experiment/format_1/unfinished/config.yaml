agent:
  implementation: everplay.agents.MIRDQN
  name: mir_dqn
  net_arch:
  - 8
  optimizer: adam
  policy: MlpPolicy
  learning_rate: 0.0008
  batch_size: 16
  learning_starts: 20
  gamma: 0.98
  n_steps: 6
  double_q: false
  averaging: 0.0003
  weight_decay: 1.2e-05
  train_freq: 1
  gradient_steps: 1
  target_update_interval: 100
  tau: 1.0
  max_grad_norm: 10.0
  exploration_initial_eps: 1.0
  exploration_final_eps: 0.04
  exploration_frames: 5000
  exploration_fraction: null
  reward_floor: -1.0
  reward_scale: 1.0
  shared_frames: false
  recent_share: 0.0
  candidates: 50
  virtual_rate: 3.0
env:
  name: flappy
  id: everplay/FlappyBird-v0
  backend: native
  schedule:
  - pipe_gap: 100
  - pipe_gap: 95
  - pipe_gap: 90
  - pipe_gap: 85
  - pipe_gap: 80
  - pipe_gap: 75
tasks:
  kind: controls
  name: controls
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
