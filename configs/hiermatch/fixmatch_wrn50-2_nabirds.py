# The paper gives the optimizer, rates and threshold, and reports that no pseudo-label passed.
# The rest is as for MixMatch.
_base_ = "mixmatch_wrn50-2_nabirds.py"

model = dict(algorithm=dict(_delete_=True, type="FixMatch", threshold=0.5))
optim_wrapper = dict(optimizer=dict(type="SGD", momentum=0.9, nesterov=True))
