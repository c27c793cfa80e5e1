_base_ = [
    "../_base_/datasets/cifar100.py",
    "../_base_/models/wrn28-8.py",
    "../_base_/schedules/mixmatch.py",
    "../_base_/long_runtime.py",
]

model = dict(algorithm=dict(type="MixMatch", temperature=0.5, alpha=0.75, num_views=2, lambda_u=150))
# 8,000 images are labelled with their class, and 2,000 more only with their superclass.
split = dict(budget=(8000, 2000))
