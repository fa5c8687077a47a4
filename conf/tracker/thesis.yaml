# The thesis's sampler (5.1.2): a move changes one frame, and feedback splits or merges cells beside a break.
defaults:
  - joint
  - _self_

sites:
  longest_run: 1
cooling: [1, 1, 0.5, 0]
doubt: 8
hopeless: 1000
feedback_rounds: 3
feedback_frames: 1
parting_frames: 0
search_frames: 0
samples: 8
