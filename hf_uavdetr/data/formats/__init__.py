"""One small file for each format. It offers `label_files(folder)`, empty for a folder of another format, and `read`."""

from hf_uavdetr.data.formats import afo, coco, uavdt, visdrone, voc

FORMATS = {"visdrone": visdrone, "coco": coco, "voc": voc, "uavdt": uavdt, "afo": afo}
