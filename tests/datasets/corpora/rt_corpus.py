"""Builder of a synthetic corpus with the layout of a NIST RT distribution."""

import numpy as np

from harness_datasets.formats import format_rttm
from tests.datasets.corpus import make_turns, synthesize_speech, write_audio, write_text

MEETING_IDS = "CMU_20020319-1400", "NIST_20030623-1409"
MICROPHONES = "d01_NONE", "d02_NONE", "d03_NONE", "h01_001"
UEM_ID_TEMPLATES = {"sdm": "{}_d02_NONE.sph", "mdm": "{}", "ihm": "{}_h01_001.sph"}


def write_rt_corpus(root, start=5, end=20):
    """Write two meetings with three distant microphones and a headset, annotated from `start`."""
    references = dict.fromkeys(MEETING_IDS, make_turns(start, end))
    for seed, meeting_id in enumerate(MEETING_IDS):
        waveform = synthesize_speech(references[meeting_id], end + 3, seed)
        directory = root / "data/audio/dev06/english/confmtg" / meeting_id
        for index, microphone in enumerate(MICROPHONES):
            write_audio(directory / f"{meeting_id}_{microphone}.sph", np.roll(waveform, 9 * index))
    for condition, id_template in UEM_ID_TEMPLATES.items():
        rttm = format_rttm({MEETING_IDS[0]: make_turns(0, 5)} if condition == "ihm" else references)
        write_text(root / f"data/reference/concatenated/rt06dev.confmtg.{condition}.rttm", rttm)
        for task, uem_start in ("spkr", start), ("stt", 0):
            uem = "".join(
                f"{id_template.format(meeting_id)} 1 {uem_start} {end}\n"
                for meeting_id in MEETING_IDS
            )
            write_text(root / f"data/indicies/expt_06_{task}_confmtg_{condition}_1.uem", uem)
    return root
