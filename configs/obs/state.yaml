name: state
kind: state
