"""`harness inspect`: the page's data against the scorer, and its behavior in Chromium."""

import base64
import io
import json
import re
import shutil
from pathlib import Path

import numpy as np
import pytest
import soundfile
from typer.testing import CliRunner

import harness
from harness.cli import build_app
from harness.common.errors import HarnessError, HarnessWarning
from harness.reporting import audio_clip
from harness.reporting.inspection import builder
from tests.browser import launch_chromium
from tests.support import run_cli

expect = pytest.importorskip("playwright.sync_api").expect

MARKUP = "</script><script>document.title='run'</script><img/src=x>"
REFERENCE = [(2, 20, "<script>"), (20, 40, "bob"), (35, 60, MARKUP)]
SYSTEMS = {
    # 8 s of confusion from 12 s, 5 s of missed overlap from 35 s, and 3 s missed from 57 s
    "first": [(2, 12, MARKUP), (12, 40, "b"), (40, 57, "c")],
    "<b>second": [(0, 20, "a"), (20, 40, "b"), (35, 60, "c")],
}
TONE_START_SECONDS = 30
LABEL_WIDTH_PIXELS = 150


def write_rttm(path, turns):
    lines = [
        f"SPEAKER talk 1 {start} {end - start} <NA> <NA> {label} <NA> <NA>\n"
        for start, end, label in turns
    ]
    path.write_text("".join(lines))
    return path


def write_tone(path, start_seconds):
    samples = np.zeros(60 * 16000)
    samples[start_seconds * 16000 :][:16000] = 0.5 * np.sin(np.arange(16000) / 5)
    soundfile.write(path, samples, 16000)


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    directory = tmp_path_factory.mktemp("inspection")
    corpus = directory / "calls"
    corpus.mkdir()
    write_tone(corpus / "talk.wav", TONE_START_SECONDS)
    write_rttm(corpus / "talk.rttm", REFERENCE)
    for name, turns in SYSTEMS.items():
        hypothesis = write_rttm(directory / "hypothesis.rttm", turns)
        with pytest.warns(HarnessWarning, match="processed full recordings"):
            harness.import_system(
                directory / "run", hypothesis, name=name, dataset=corpus, durations="30,full"
            )
    return directory / "run"


@pytest.fixture(scope="module")
def browser():
    with launch_chromium() as browser:
        yield browser


@pytest.fixture
def open_page(browser, run, tmp_path):
    context = browser.new_context(viewport={"width": 1400, "height": 900})
    problems, urls = [], []

    def open_page(**options):
        options = {"audio": run.parent / "calls", "protocol": "full"} | options
        path = tmp_path / "page.html"
        harness.inspect_recording(run, path, recording="talk", **options)
        page = context.new_page()
        page.on("pageerror", problems.append)
        page.on("console", lambda message: problems.append(message.text))
        page.on("request", lambda request: urls.append(request.url))
        page.goto(path.as_uri())
        return page

    yield open_page
    context.close()
    assert not problems
    assert all(url.startswith(("file:", "blob:")) for url in urls)


def read_data(page):
    return json.loads(re.search('id="data">(.*?)</script>', page.html)[1])


def get_visible_range(page):
    label = page.locator("#timeline").get_attribute("aria-label")
    return [float(number) for number in re.findall(r"\d+\.\d+", label)]


def get_audio_property(page, name):
    return page.locator("#audio").evaluate("(audio, name) => audio[name]", name)


def click_timeline(page, fraction):
    width = page.locator("#timeline").bounding_box()["width"]
    x = LABEL_WIDTH_PIXELS + fraction * (width - LABEL_WIDTH_PIXELS)
    page.locator("#timeline").click(position={"x": x, "y": 60})


@pytest.mark.parametrize("protocol", ["forgiving", "full", "overlap-only"])
@pytest.mark.parametrize("duration", ["full", 30])
def test_errors_sum_to_der_of_table(run, protocol, duration):
    page = harness.inspect_recording(
        run, recording="talk", audio=False, protocol=protocol, duration=duration
    )
    records = harness.table(run, protocol=protocol, where={"duration": duration}).records()
    actual = {
        system["label"]: sum(error["seconds"] for error in system["errors"])
        / system["scoredSeconds"]
        for system in read_data(page)["systems"]
    }
    assert actual == pytest.approx({record["method"]: record["der"] for record in records})
    for system in read_data(page)["systems"]:
        cause_seconds = sum(seconds for _, seconds in system["causeSeconds"])
        assert cause_seconds == pytest.approx(sum(system["errorSeconds"].values()))


def test_confusion_matrix_has_seconds_of_joint_activity(run):
    page = harness.inspect_recording(run, recording="talk", audio=False, protocol="full")
    data = read_data(page)
    (segment,) = data["systems"][0]["segments"]
    assert [speaker["label"] for speaker in data["reference"]] == [MARKUP, "bob", "<script>"]
    assert [speaker["label"] for speaker in segment["speakers"]] == ["c", "b", MARKUP]
    assert segment["matrix"] == [[17, 5, 0, 3], [0, 20, 0, 0], [0, 8, 10, 0], [0, 0, 0, 0]]


@pytest.fixture
def use_short_parts(monkeypatch):
    monkeypatch.setattr(audio_clip, "PART_SECONDS", 14)
    monkeypatch.setattr(builder, "PART_SECONDS", 14)


def test_embedded_audio_is_aligned(run, monkeypatch, use_short_parts):
    monkeypatch.chdir(run.parent)  # where the corpus's label is its path
    page = harness.inspect_recording(run, recording="talk")
    parts = re.findall('class="audio-part">(.*?)</script>', page.html)
    decoded_parts = [soundfile.read(io.BytesIO(base64.b64decode(part)))[0] for part in parts]
    samples, rate = np.concatenate(decoded_parts), 16000
    assert [len(part) / rate for part in decoded_parts] == [14, 14, 14, 14, 4]
    assert np.argmax(abs(samples) > 0.2) / rate == pytest.approx(TONE_START_SECONDS, abs=0.005)
    peaks = np.frombuffer(base64.b64decode(read_data(page)["peaks"]), np.uint8)
    assert np.flatnonzero(peaks).tolist() == list(range(1500, 1550))


def test_audio_is_found_through_stored_command(run, tmp_path):
    hypothesis = run.parent / "hypothesis.rttm"
    run_cli("import", tmp_path, hypothesis, "--name", "x", "--dataset", run.parent / "calls")
    assert harness.inspect_recording(tmp_path, recording="talk").has_audio


def test_page_opens_run_of_first_release():
    run = harness.Run(Path(__file__).parents[1] / "store/released/1")
    segment = run.index.segments[0]
    options = {"recording": segment.recording.id, "dataset": segment.recording.corpus.label}
    page = harness.inspect_recording(run, audio=False, **options)
    labels = [system["label"] for system in read_data(page)["systems"]]
    assert len(set(labels)) == len(labels) > 1
    for label in labels:
        page = harness.inspect_recording(run, audio=False, method=label, **options)
        assert [system["label"] for system in read_data(page)["systems"]] == [label]


def test_other_audio_with_same_name_is_not_embedded(run, tmp_path, monkeypatch):
    shutil.copytree(run.parent / "calls", tmp_path / "calls")
    write_tone(tmp_path / "calls/talk.wav", 10)
    monkeypatch.chdir(tmp_path)
    with pytest.warns(HarnessWarning, match="audio of talk was not found"):
        assert not harness.inspect_recording(run, recording="talk").has_audio


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"recording": "tlak"}, "did you mean 'talk'"),
        ({"method": "frist"}, "did you mean 'first'"),
        ({"duration": 20}, "unknown duration '20'"),
        ({"parameters": {"k": 3}}, "unknown parameter 'k'"),
        ({"audio": "absent.wav"}, "is not an audio file"),
        ({"out": "page.wav"}, "one HTML file"),
    ],
)
def test_invalid_request_is_rejected(run, options, message):
    with pytest.raises(HarnessError, match=message):
        harness.inspect_recording(run, **{"recording": "talk"} | options)


def test_report_embeds_audio_only_on_request(run):
    options = {"where": "duration=full", "protocol": "full"}
    assert not any(section.clips for section in harness.report(run, **options).sections)
    html = harness.report(run, audio=run.parent / "calls", **options).render_html()
    assert "talk, 0 to 30 s: the largest error of &lt;b&gt;second" in html
    assert html.count('src="data:audio/ogg') == 1


def test_command_writes_selected_methods(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    arguments = ["inspect", str(run), "--recording", "talk", "--method", "first", "--no-audio"]
    assert CliRunner().invoke(build_app(), arguments).exit_code == 0
    text = (tmp_path / "talk.html").read_text()
    assert '"first"' in text
    assert "b\\u003esecond" not in text


def test_click_seeks_and_plays(open_page):
    page = open_page()
    click_timeline(page, 0.5)
    expect(page.locator("#play")).to_have_text("Pause")
    expect(page.locator("#time")).to_have_text(re.compile(r"0:3[1-9]"), timeout=30_000)
    page.keyboard.press("Space")
    expect(page.locator("#play")).to_have_text("Play")
    played_start = page.locator("#audio").evaluate("audio => audio.played.start(0)")
    assert played_start == pytest.approx(30, abs=0.1)
    paused_time = get_audio_property(page, "currentTime")
    page.keyboard.press("ArrowLeft")
    assert get_audio_property(page, "currentTime") == pytest.approx(paused_time - 5, abs=0.3)


def test_playback_continues_in_the_next_part_at_the_same_speed(open_page, use_short_parts):
    page = open_page()
    page.locator("#speed").select_option("2")
    click_timeline(page, 41 / 60)
    expect(page.locator("#time")).to_have_text(re.compile(r"^0:4[3-9]"), timeout=30_000)
    expect(page.locator("#play")).to_have_text("Pause")
    assert get_audio_property(page, "playbackRate") == 2
    script = "audio => { audio.onplaying = () => (audio.dataset.start ??= audio.currentTime); }"
    page.locator("#audio").evaluate(script)
    click_timeline(page, 20 / 60)
    expect(page.locator("#audio")).to_have_attribute("data-start", re.compile("."), timeout=30_000)
    assert 20 - 14 - 0.1 < float(page.locator("#audio").get_attribute("data-start")) < 14


def test_zoom_and_pan(open_page):
    page = open_page(audio=False)
    click_timeline(page, 0.5)
    page.keyboard.press("+")
    assert get_visible_range(page) == pytest.approx([15, 45], abs=0.1)
    box = page.locator("#timeline").bounding_box()
    page.mouse.move(500, box["y"] + 60)
    page.mouse.down()
    page.mouse.move(500 - (box["width"] - LABEL_WIDTH_PIXELS) / 6, box["y"] + 60)
    page.mouse.up()
    assert get_visible_range(page) == pytest.approx([20, 50], abs=0.2)
    page.keyboard.press("0")
    assert get_visible_range(page) == [0, 60]
    page.keyboard.down("Control")
    page.mouse.wheel(0, -100)
    expect(page.locator("#timeline")).not_to_have_attribute("aria-label", re.compile("to 60.00"))


def test_keys_step_through_errors_largest_first(open_page):
    page = open_page()
    steps = [
        ("n", "Error 1 of 3: 8.0 s of confusion at 0:12.0. Reference: <script>. first: b (→ bob)."),
        ("n", "Error 2 of 3: 5.0 s of miss at 0:35.0"),
        ("n", "Error 3 of 3: 3.0 s of miss at 0:57.0"),
        ("p", "Error 2 of 3"),
        ("s", "Errors of <b>second: 1."),
        ("n", "2.0 s of false alarm at 0:00.0"),
    ]
    for key, expected in steps:
        page.keyboard.press(key)
        expect(page.locator("#status")).to_contain_text(expected)
    assert get_visible_range(page) == [0, 20]
    # Playback pauses one second after the error.
    expect(page.locator("#time")).to_have_text(re.compile(r"0:0[3-9]"), timeout=30_000)
    expect(page.locator("#play")).to_have_text("Play")


def test_page_opens_on_the_first_system_with_errors(browser, run, tmp_path):
    for name, turns in ("perfect", REFERENCE), ("first", SYSTEMS["first"]):
        hypothesis = write_rttm(tmp_path / "hypothesis.rttm", turns)
        harness.import_system(tmp_path / "run", hypothesis, name=name, dataset=run.parent / "calls")
    inspection = harness.inspect_recording(tmp_path / "run", recording="talk", audio=False)
    assert read_data(inspection)["systems"][0]["label"] == "perfect"
    with browser.new_page() as page:
        page.set_content(inspection.html)
        expect(page.locator("#status")).to_contain_text("Errors of first")


def test_labels_stay_text_and_page_works_without_audio(open_page):
    page = open_page(audio=False, duration=30)
    assert page.title() == "talk in calls"
    assert page.locator("script").count() == 2
    assert page.locator("img, b").count() == 0
    assert page.locator("#matrix tbody th").all_text_contents() == ["bob", "<script>"]
    assert MARKUP in page.locator("#matrix thead th").all_text_contents()
    expect(page.locator("#play")).to_be_disabled()
    click_timeline(page, 0.75)
    expect(page.locator("#matrix-title")).to_have_text("Speakers of first, 0:30 to 1:00")
    page.locator("#speaker-rows").uncheck()
    assert get_visible_range(page) == [0, 60]
