"""What is fitted on features: the classifier, the novelty detector and the calibrator. Arrays in, arrays out."""
