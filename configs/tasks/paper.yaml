name: paper
kind: in_order
