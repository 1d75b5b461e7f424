name: controls
kind: controls
