_base_ = "mixmatch_wrn50-2_nabirds.py"

model = dict(algorithm=dict(_delete_=True, type="Supervised"))
