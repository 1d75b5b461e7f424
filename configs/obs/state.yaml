# @package _global_
obs: state
