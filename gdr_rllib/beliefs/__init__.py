"""Where beliefs come from: the filter, the simulated reports and the learned estimator."""
