name: joint

# Caps for each candidate
links: 7 # to the next frame, and from the last
gap_links: 3 # the same for each frame further off
divisions: 6

sites:
  frames: 48
  tile: 40 # cell diameters
  longest_run: 40 # frames that one move may change

moves: [] # further ones, by name; see docs/architecture.md
cooling: [0, 0, 0] # the temperature of each sweep of the search
doubt: 3 # a sweep returns to a piece only if a proposal there cost less than about this
hopeless: 2 # the search leaves out candidates whose own energy is higher
feedback_rounds: 2 # 0 chooses among the detector's fixed candidates
feedback_frames: 10 # how far a request follows a track from a collision
parting_frames: 6 # how far back from a division the mother may be two cells already
search_frames: 4 # how far beyond a track's end the detector looks again
feedback_cooling: [0, 0] # the sweeps after each round
samples: 4 # exact sweeps for probabilities and decoding
