name: drift
kind: drift
