"""What is done to an event's values before any learner reads them."""
