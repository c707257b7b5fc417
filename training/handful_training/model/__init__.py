"""The parts joined into a learner, and learners joined into the model that a run yields."""
