name: drift
