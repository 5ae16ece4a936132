"""Fine-tune a detector: accelerate launch training/finetune.py [RECIPE.yaml] --data DATA --output_dir OUT"""

import sys

from uavdetr_cli import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
