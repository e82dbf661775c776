"""Speed, memory and endurance, each beside a baseline. Run them with bin/benchmark."""
