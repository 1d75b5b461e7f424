name: reverse
kind: reverse
