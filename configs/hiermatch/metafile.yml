Collections:
- Name: HierMatch
  README: configs/hiermatch/README.md
  Paper:
    Title: 'HIERMATCH: Leveraging Label Hierarchies for Improving Semi-Supervised
      Learning'
    URL: https://arxiv.org/abs/2111.00164
Models:
- Name: hiermatch_fixmatch_convnet_cifar100-cpu
  In Collection: HierMatch
  Config: configs/hiermatch/fixmatch_convnet_cifar100-cpu.py
  Metadata:
    Labels: (2,500, 7,500)
    Source: Measured here
  Results:
  - Task: Semi-Supervised Image Classification
    Dataset: CIFAR-100
    Metrics:
      Top 1 Accuracy: 34.7
- Name: hiermatch_mixmatch_convnet_cifar100-cpu
  In Collection: HierMatch
  Config: configs/hiermatch/mixmatch_convnet_cifar100-cpu.py
  Metadata:
    Labels: (2,500, 7,500)
    Source: Measured here
  Results:
  - Task: Semi-Supervised Image Classification
    Dataset: CIFAR-100
    Metrics:
      Top 1 Accuracy: 32.1
- Name: hiermatch_fixmatch_wrn28-8_cifar100
  In Collection: HierMatch
  Config: configs/hiermatch/fixmatch_wrn28-8_cifar100.py
  Metadata:
    Labels: (8,000, 2,000)
    Source: The paper's figures
  Results:
  - Task: Semi-Supervised Image Classification
    Dataset: CIFAR-100
    Metrics:
      Top 1 Accuracy: 77.1
- Name: hiermatch_mixmatch_wrn28-8_cifar100
  In Collection: HierMatch
  Config: configs/hiermatch/mixmatch_wrn28-8_cifar100.py
  Metadata:
    Labels: (8,000, 2,000)
    Source: The paper's figures
  Results:
  - Task: Semi-Supervised Image Classification
    Dataset: CIFAR-100
    Metrics:
      Top 1 Accuracy: 72.62
- Name: hiermatch_mixmatch_wrn28-8_cifar100-3level
  In Collection: HierMatch
  Config: configs/hiermatch/mixmatch_wrn28-8_cifar100-3level.py
  Metadata:
    Labels: (7,000, 2,000, 1,000)
    Source: The paper's figures
  Results:
  - Task: Semi-Supervised Image Classification
    Dataset: CIFAR-100
    Metrics:
      Top 1 Accuracy: 71.68
- Name: hiermatch_mixmatch_wrn50-2_nabirds
  In Collection: HierMatch
  Config: configs/hiermatch/mixmatch_wrn50-2_nabirds.py
  Metadata:
    Labels: (3,977, 995)
    Source: The paper's figures
  Results:
  - Task: Semi-Supervised Image Classification
    Dataset: NABirds
    Metrics:
      Top 1 Accuracy: 61.54
- Name: hiermatch_mixmatch_wrn50-2_nabirds-3level
  In Collection: HierMatch
  Config: configs/hiermatch/mixmatch_wrn50-2_nabirds-3level.py
  Metadata:
    Labels: (3,475, 991, 506)
    Source: The paper's figures
  Results:
  - Task: Semi-Supervised Image Classification
    Dataset: NABirds
    Metrics:
      Top 1 Accuracy: 59.39
