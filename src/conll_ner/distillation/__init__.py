"""Knowledge distillation: trains a student pipeline on text that teacher pipelines label."""
