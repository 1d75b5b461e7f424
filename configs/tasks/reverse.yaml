name: reverse
