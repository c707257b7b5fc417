"""What the parts of a learner share: their base class, the tensors of a task, and small layers."""
