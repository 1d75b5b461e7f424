defaults:
  - joblib

n_jobs: ${workers:${threads}}
batch_size: "1"
