"""What every compiled kernel shares: launching, random numbers and the schedule of sites."""
