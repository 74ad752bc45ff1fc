"""`ical_ray.Classifier`: a job as a scikit-learn estimator."""
