Collections:
- Name: Baselines
  README: configs/baselines/README.md
Models:
- Name: baselines_fixmatch_convnet_cifar100-cpu
  In Collection: Baselines
  Config: configs/baselines/fixmatch_convnet_cifar100-cpu.py
  Metadata:
    Labels: 2,500, at the work of HierMatch's step
    Source: Measured here
  Results:
  - Task: Semi-Supervised Image Classification
    Dataset: CIFAR-100
    Metrics:
      Top 1 Accuracy: 32.4
- Name: baselines_mixmatch_convnet_cifar100-cpu
  In Collection: Baselines
  Config: configs/baselines/mixmatch_convnet_cifar100-cpu.py
  Metadata:
    Labels: 2,500
    Source: Measured here
  Results:
  - Task: Semi-Supervised Image Classification
    Dataset: CIFAR-100
    Metrics:
      Top 1 Accuracy: 30.8
- Name: baselines_supervised_wrn28-8_cifar100-45k
  In Collection: Baselines
  Config: configs/baselines/supervised_wrn28-8_cifar100-45k.py
  Metadata:
    Labels: 45,000
    Source: The paper's figures
  Results:
  - Task: Semi-Supervised Image Classification
    Dataset: CIFAR-100
    Metrics:
      Top 1 Accuracy: 79.98
- Name: baselines_hierarchical-supervised_wrn28-8_cifar100-45k
  In Collection: Baselines
  Config: configs/baselines/hierarchical-supervised_wrn28-8_cifar100-45k.py
  Metadata:
    Labels: (45,000, 0)
    Source: The paper's figures
  Results:
  - Task: Semi-Supervised Image Classification
    Dataset: CIFAR-100
    Metrics:
      Top 1 Accuracy: 78.13
- Name: baselines_supervised_wrn28-8_cifar100-10k
  In Collection: Baselines
  Config: configs/baselines/supervised_wrn28-8_cifar100-10k.py
  Metadata:
    Labels: 10,000
    Source: The paper's figures
  Results:
  - Task: Semi-Supervised Image Classification
    Dataset: CIFAR-100
    Metrics:
      Top 1 Accuracy: 61.37
- Name: baselines_mixmatch_wrn28-8_cifar100
  In Collection: Baselines
  Config: configs/baselines/mixmatch_wrn28-8_cifar100.py
  Metadata:
    Labels: 10,000
    Source: The paper's figures
  Results:
  - Task: Semi-Supervised Image Classification
    Dataset: CIFAR-100
    Metrics:
      Top 1 Accuracy: 71.69
- Name: baselines_fixmatch_wrn28-8_cifar100
  In Collection: Baselines
  Config: configs/baselines/fixmatch_wrn28-8_cifar100.py
  Metadata:
    Labels: 10,000
    Source: The paper's figures
  Results:
  - Task: Semi-Supervised Image Classification
    Dataset: CIFAR-100
    Metrics:
      Top 1 Accuracy: 77.4
- Name: baselines_supervised_wrn50-2_nabirds
  In Collection: Baselines
  Config: configs/baselines/supervised_wrn50-2_nabirds.py
  Metadata:
    Labels: 4,972
    Source: The paper's figures
  Results:
  - Task: Semi-Supervised Image Classification
    Dataset: NABirds
    Metrics:
      Top 1 Accuracy: 55.71
- Name: baselines_mixmatch_wrn50-2_nabirds
  In Collection: Baselines
  Config: configs/baselines/mixmatch_wrn50-2_nabirds.py
  Metadata:
    Labels: 4,972
    Source: The paper's figures
  Results:
  - Task: Semi-Supervised Image Classification
    Dataset: NABirds
    Metrics:
      Top 1 Accuracy: 61.31
