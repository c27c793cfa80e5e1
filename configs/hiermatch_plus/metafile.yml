Collections:
- Name: HierMatch+
  README: configs/hiermatch_plus/README.md
Models:
- Name: hiermatch_plus_fixmatch_convnet_cifar100-cpu
  In Collection: HierMatch+
  Config: configs/hiermatch_plus/fixmatch_convnet_cifar100-cpu.py
  Metadata:
    Labels: (2,500, 7,500)
    Source: Measured here
  Results:
  - Task: Semi-Supervised Image Classification
    Dataset: CIFAR-100
    Metrics:
      Top 1 Accuracy: 40.8
- Name: hiermatch_plus_supervised_convnet_cifar100-2min
  In Collection: HierMatch+
  Config: configs/hiermatch_plus/supervised_convnet_cifar100-2min.py
  Metadata:
    Labels: (2,500, 7,500)
    Source: Measured here
  Results:
  - Task: Semi-Supervised Image Classification
    Dataset: CIFAR-100
    Metrics:
      Top 1 Accuracy: 45.7
- Name: hiermatch_plus_selftraining_convnet_cifar100-10min
  In Collection: HierMatch+
  Config: configs/hiermatch_plus/selftraining_convnet_cifar100-10min.py
  Metadata:
    Labels: (2,500, 7,500)
    Source: Measured here
  Results:
  - Task: Semi-Supervised Image Classification
    Dataset: CIFAR-100
    Metrics:
      Top 1 Accuracy: 50.7
- Name: hiermatch_plus_contrastive_convnet_cifar100-400-1h
  In Collection: HierMatch+
  Config: configs/hiermatch_plus/contrastive_convnet_cifar100-400-1h.py
  Metadata:
    Labels: (400, 0)
    Source: Measured here
  Results:
  - Task: Semi-Supervised Image Classification
    Dataset: CIFAR-100
    Metrics:
      Top 1 Accuracy: 25.9
