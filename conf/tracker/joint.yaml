name: joint

# Caps for each candidate
links: 7 # to the next frame, and from the last
gap_links: 3 # the same for each frame further off
divisions: 6

sites:
  frames: 64
  tile: 16 # cell diameters
  longest_run: 40 # frames that one move may change

cooling: [0, 1, 0.5, 0, 0] # the temperature of each sweep of the search
feedback_rounds: 2 # 0 chooses among the detector's fixed candidates
feedback_frames: 10 # how far a request follows a track
feedback_cooling: [0.3, 0, 0] # the sweeps after each round
samples: 8 # exact sweeps for probabilities and decoding
