Collections:
- Name: Algorithms
  README: configs/algorithms/README.md
Models:
- Name: algorithms_supervised_fashion-mnist-40
  In Collection: Algorithms
  Config: configs/algorithms/supervised_fashion-mnist-40.py
  Metadata:
    Labels: '40'
    Source: Measured here
  Results:
  - Task: Semi-Supervised Image Classification
    Dataset: Fashion-MNIST subset
    Metrics:
      Top 1 Accuracy: 61.0
- Name: algorithms_meanteacher_fashion-mnist-40
  In Collection: Algorithms
  Config: configs/algorithms/meanteacher_fashion-mnist-40.py
  Metadata:
    Labels: '40'
    Source: Measured here
  Results:
  - Task: Semi-Supervised Image Classification
    Dataset: Fashion-MNIST subset
    Metrics:
      Top 1 Accuracy: 63.6
- Name: algorithms_mixmatch_fashion-mnist-40
  In Collection: Algorithms
  Config: configs/algorithms/mixmatch_fashion-mnist-40.py
  Metadata:
    Labels: '40'
    Source: Measured here
  Results:
  - Task: Semi-Supervised Image Classification
    Dataset: Fashion-MNIST subset
    Metrics:
      Top 1 Accuracy: 68.2
- Name: algorithms_fixmatch_fashion-mnist-40
  In Collection: Algorithms
  Config: configs/algorithms/fixmatch_fashion-mnist-40.py
  Metadata:
    Labels: '40'
    Source: Measured here
  Results:
  - Task: Semi-Supervised Image Classification
    Dataset: Fashion-MNIST subset
    Metrics:
      Top 1 Accuracy: 72.8
- Name: algorithms_flexmatch_fashion-mnist-40
  In Collection: Algorithms
  Config: configs/algorithms/flexmatch_fashion-mnist-40.py
  Metadata:
    Labels: '40'
    Source: Measured here
  Results:
  - Task: Semi-Supervised Image Classification
    Dataset: Fashion-MNIST subset
    Metrics:
      Top 1 Accuracy: 72.3
- Name: algorithms_freematch_fashion-mnist-40
  In Collection: Algorithms
  Config: configs/algorithms/freematch_fashion-mnist-40.py
  Metadata:
    Labels: '40'
    Source: Measured here
  Results:
  - Task: Semi-Supervised Image Classification
    Dataset: Fashion-MNIST subset
    Metrics:
      Top 1 Accuracy: 65.3
- Name: algorithms_softmatch_fashion-mnist-40
  In Collection: Algorithms
  Config: configs/algorithms/softmatch_fashion-mnist-40.py
  Metadata:
    Labels: '40'
    Source: Measured here
  Results:
  - Task: Semi-Supervised Image Classification
    Dataset: Fashion-MNIST subset
    Metrics:
      Top 1 Accuracy: 63.4
- Name: algorithms_simmatch_fashion-mnist-40
  In Collection: Algorithms
  Config: configs/algorithms/simmatch_fashion-mnist-40.py
  Metadata:
    Labels: '40'
    Source: Measured here
  Results:
  - Task: Semi-Supervised Image Classification
    Dataset: Fashion-MNIST subset
    Metrics:
      Top 1 Accuracy: 73.0
