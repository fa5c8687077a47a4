# @package _global_
# Any folder in Cell Tracking Challenge layout, with nothing set by hand: the defaults.
data:
  border: null
