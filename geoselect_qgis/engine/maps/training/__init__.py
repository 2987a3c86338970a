"""What learners train on, and the fits that a run keeps."""
