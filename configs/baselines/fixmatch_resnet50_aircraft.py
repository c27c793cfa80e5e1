_base_ = "../hiermatch/fixmatch_resnet50_aircraft.py"

split = dict(budget=(0.1,))
