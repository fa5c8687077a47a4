"""The sampler of section 5.1. `chain` is the way in; the other modules are its kernel."""
