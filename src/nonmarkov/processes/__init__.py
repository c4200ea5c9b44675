"""What an agent acts in: models with tables, and simulators that can only be sampled."""
