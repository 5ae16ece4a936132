"""Pre-train a backbone: accelerate launch training/pretrain.py [RECIPE.yaml] --data IMAGES --output_dir OUT"""

import sys

from uavdetr_cli import main

if __name__ == "__main__":
    sys.exit(main(["pretrain", *sys.argv[1:]]))
