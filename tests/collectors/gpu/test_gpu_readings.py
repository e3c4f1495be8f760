from functools import partial

import pytest

from schemas.events.gpu import CounterRose, FlagRaised, GpuHeld, GpuIdentified, Throttled, XidGauge
from schemas.events.kernel import Xid
from tests.collectors.gpu.prometheus_answers import CARD, answer, samples, series
from tests.scenarios import correlate, events_in, read


def smi(body, uuid="GPU-a", time="Tue Nov  3 09:14:07 2026"):
    gpu = (
        f'<gpu id="00000000:3B:00.0"><product_name>NVIDIA H100</product_name><uuid>{uuid}</uuid>{body}</gpu>'
    )
    return f'<?xml version="1.0" ?>\n<!DOCTYPE nvidia_smi_log SYSTEM "nvsmi_device_v12.dtd">\n<nvidia_smi_log><timestamp>{time}</timestamp>{gpu}</nvidia_smi_log>\n'


@pytest.mark.parametrize(
    ("gauge", "changes"),
    [
        ([series("DEV_XID_ERRORS", 79, 79, 79)], []),
        ([series("DEV_XID_ERRORS", 0, 48, 48, 45, 0, 45)], [48, 45, 45]),
        ([series("DEV_XID_ERRORS", 62, 62, start=2, err_code="62")], [62]),
        ([series("DEV_XID_ERRORS", 79, 79, pod="a"), series("DEV_XID_ERRORS", 79, 79, start=3, pod="b")], []),
    ],
)
def test_a_change_of_the_xid_gauge_is_an_event_and_its_level_is_not(save, gauge, changes):
    path = save(answer(series("DEV_GPU_TEMP", *[60] * 6), *gauge))
    assert [each.xid for each in events_in(path, kind=XidGauge)] == changes


ROWS, CORRECTED, GAUGE = "DEV_UNCORRECTABLE_REMAPPED_ROWS", "DEV_ECC_SBE_AGG_TOTAL", "DEV_XID_ERRORS"
BETWEEN_FILES = {
    "rows rise": ([series(ROWS, 0, 0), series(ROWS, 2, 2, start=5)], ["gpu_degrading"]),
    "rows stay": ([series(ROWS, 2, 2), series(ROWS, 2, 2, start=5)], []),
    "another metric lies between": (
        [series(ROWS, 0), series(CORRECTED, 9, start=2), series(ROWS, 2, start=5)],
        ["gpu_degrading"],
    ),
    "another card": ([series(ROWS, 0), series(ROWS, 2, start=5, UUID="GPU-b")], []),
    "a few corrected errors": ([series(CORRECTED, 0), series(CORRECTED, 100, start=600)], []),
    "many corrected errors": ([series(CORRECTED, 0), series(CORRECTED, 100, start=5)], ["gpu_degrading"]),
    "the gauge changes": ([series(GAUGE, 0), series(GAUGE, 79, start=5)], ["gpu_hardware"]),
    "the gauge was not exported": ([series(ROWS, 0), series(GAUGE, 79, start=5)], []),
}


@pytest.mark.parametrize(("files", "causes"), BETWEEN_FILES.values(), ids=BETWEEN_FILES)
def test_a_change_between_files_counts_as_one_within_a_file(save, files, causes):
    paths = [save(answer(each), str(number)) for number, each in enumerate(files)]
    incidents = correlate(events_in(*paths))
    assert [each.cause for each in incidents] == causes
    assert incidents == correlate(events_in(*reversed(paths)))


def test_a_rise_that_a_longer_file_shows_is_not_reported_again(save):
    files = [series(ROWS, 0), series(ROWS, 0, 2, 2, 2, 2, start=1), series(ROWS, 2, start=3)]
    [incident] = correlate(events_in(*(save(answer(each), str(n)) for n, each in enumerate(files))))
    assert len(incident.evidence) == 1


def test_two_scrapes_of_one_age_show_a_rise(save):
    scrapes = (save(f'DCGM_FI_{ROWS}{{gpu="0",UUID="GPU-a"}} {rows}\n', f"rows{rows}") for rows in (2, 0))
    assert [each.cause for each in correlate(events_in(*scrapes, node="gpu-7"))] == ["gpu_degrading"]


@pytest.mark.parametrize(("later", "rose"), [("VOL", True), ("AGG", False)])
def test_a_lifetime_count_is_not_compared_with_a_volatile_one(save, later, rose):
    files = series("DEV_ECC_DBE_VOL_TOTAL", 0), series(f"DEV_ECC_DBE_{later}_TOTAL", 3, start=2)
    paths = (save(answer(each), str(number)) for number, each in enumerate(files))
    assert bool(correlate(events_in(*paths))) is rose


def test_the_counts_of_two_tools_are_not_compared(save):
    rows = "<remapped_rows><remapped_row_unc>2</remapped_row_unc></remapped_rows>"
    scraped = save(answer(series(ROWS, 0, start=-5)), "scraped")
    assert correlate(events_in(scraped, save(smi(rows)), node="host-1")) == []

    earlier = save(smi(rows.replace("2", "0"), time="Mon Nov  2 09:14:07 2026"), "earlier")
    [incident] = correlate(events_in(earlier, save(smi(rows))))
    assert (incident.cause, incident.approximate) == ("gpu_degrading", True)


def test_old_counts_are_a_baseline(save):
    path = save(
        answer(series("DEV_CORRECTABLE_REMAPPED_ROWS", 7, 7, 9), series("DEV_ECC_DBE_AGG_TOTAL", 3, 3, 3))
    )
    assert [(each.before, each.after) for each in events_in(path, kind=CounterRose)] == [(7, 9)]


def test_the_violation_counter_shows_throttling_where_there_is_no_mask(save):
    path = save(
        answer(
            series("DEV_THERMAL_VIOLATION", *(n * 50e9 for n in range(5))),
            series("DEV_POWER_VIOLATION", 0, 9e12),
        )
    )
    assert [each.power_brake for each in events_in(path, kind=Throttled)] == [False]


def test_pods_that_share_a_card_all_hold_it_and_its_value_counts_once(save):
    path = save(answer(*(series("DEV_FB_USED", 6000, pod=pod, namespace="ns", vgpu=pod) for pod in "abc")))
    [sample] = samples(path)
    assert sample.memory_used_mib == 6000
    assert [(each.pod, each.memory_mib) for each in sample.holders] == [("a", None), ("b", None), ("c", None)]


def test_each_pods_own_memory_is_kept_beside_the_total(save):
    exporter = {"pod": "nvidia-dcgm-exporter-x0k2p", "namespace": "gpu-operator"}
    own = (
        series("DEV_FB_USED", used, exported_pod=pod, exported_namespace="ns", **exporter)
        for pod, used in (("a", 10), ("b", 30))
    )
    path = save(answer(series("DEV_FB_USED", 40, **exporter), *own))
    assert [(each.pod, each.memory_mib) for each in samples(path)[0].holders] == [("a", 10), ("b", 30)]
    assert {each.pod for each in events_in(path, kind=GpuHeld)} == {"a", "b"}


def test_a_cards_power_is_recorded_once_and_its_slices_have_the_holders(save):
    labels = [
        {"GPU_I_ID": name, "GPU_I_PROFILE": "1g.10gb", "pod": f"pod-{name}", "namespace": "ns"}
        for name in "12"
    ]
    path = save(
        answer(
            *(
                series(field, value, **each)
                for each in labels
                for field, value in (("DEV_POWER_USAGE", 300), ("DEV_FB_USED", 5))
            )
        )
    )
    assert [(each.instance, each.power_w, [h.pod for h in each.holders]) for each in samples(path)] == [
        ("", 300, []),
        ("1", None, ["pod-1"]),
        ("2", None, ["pod-2"]),
    ]


def test_a_scrape_with_blanks_and_a_broken_line(save):
    text = (
        "$ curl localhost:9400/metrics\n# TYPE DCGM_FI_DEV_GPU_TEMP gauge\n"
        'DCGM_FI_DEV_GPU_TEMP{gpu="0", UUID="GPU-a",Hostname="551bdf382151",pod=""} 9223372036854775794\n'
        'DCGM_FI_DEV_FB_USED{gpu="0",UUID="GPU-a\n'
        'DCGM_FI_DEV_GPU_UTIL{gpu="0", UUID="GPU-a",Hostname="551bdf382151",pod=""} 40\n'
    )
    [sample], [report] = samples(save(text)), read(save(text))[1]
    assert (sample.temperature_c, sample.memory_used_mib, sample.utilization) == (None, None, 0.4)
    assert (sample.node, sample.approximate, sample.holders) == ("gpu-7", True, ())
    assert (report.problem_count, report.problems[0][:7]) == (1, "line 4:")


@pytest.mark.parametrize("values", [[[1, "lots"]], "lots"])
def test_a_broken_series_costs_only_itself(save, values):
    broken = {"metric": {"__name__": "DCGM_FI_DEV_FB_USED", **CARD}, "values": values}
    path = save(answer(broken, series("DEV_GPU_TEMP", 60, "NaN")))
    assert [each.temperature_c for each in samples(path)] == [60, None]
    assert read(path)[1][0].problems[0].startswith("series 1:")


@pytest.mark.parametrize("chunk_bytes", [7, 2**18])
def test_the_limit_on_an_answer_leaves_out_its_points(save, monkeypatch, chunk_bytes):
    monkeypatch.setattr("collectors.gpu.points.MAX_JSON_CHARS", 4000)
    monkeypatch.setattr("collectors.files.source._BUFFER_BYTES", chunk_bytes)
    cards = [series("DEV_GPU_TEMP", *range(100), UUID=f"GPU-{number}") for number in range(30)]
    assert [each.temperature_c for each in samples(save(answer(*cards[:5])))] == [*range(100)] * 5
    assert "besides the points" in read(save(answer(*cards)))[1][0].refusal


@pytest.mark.parametrize("points", [3, 3000])
def test_an_answer_whose_points_find_no_room_is_refused_with_the_place(save, monkeypatch, points):
    monkeypatch.setattr("collectors.gpu.dcgm_files.TemporaryFile", partial(open, "/dev/full", "w+b"))
    items, [report] = read(save(answer(series("DEV_GPU_TEMP", *[60] * points))))
    assert not items
    assert report.refusal.startswith("TMPDIR has no room")


@pytest.mark.parametrize("between", ["", "\n"])
def test_answers_that_were_appended_to_one_file_are_one_history(save, between):
    answers = [
        answer(series("DEV_XID_ERRORS", *values, start=start))
        for start, values in enumerate(((0, 0), (0, 79)))
    ]
    path = save(between.join([*answers, answers[0][:70]]))
    assert (len(samples(path)), [each.xid for each in events_in(path, kind=XidGauge)]) == (3, [79])
    assert read(path)[1][0].problems[0].startswith("answer 3: its JSON is broken")


@pytest.mark.parametrize(
    "bad", ['{"status":"error","errorType":"timeout","error":"query timed out"}', '{"status":"success","data":{"res']
)  # fmt: skip
def test_a_bad_answer_costs_none_of_those_after_it(save, bad):
    path = save(bad + answer(series("DEV_XID_ERRORS", 0, 79)))
    assert [each.xid for each in events_in(path, kind=XidGauge)] == [79]
    assert [each[:9] for each in read(path)[1][0].problems] == ["answer 1:"]


def test_nvidia_smi_gives_readings_and_processes_and_never_0_for_n_a(save):
    body = (
        "<fb_memory_usage><total>81559 MiB</total><used>1005 MiB</used></fb_memory_usage><utilization>N/A</utilization>"
        "<temperature><gpu_temp>29 C</gpu_temp></temperature><power_readings><power_draw>68.57 W</power_draw></power_readings>"
        "<remapped_rows><remapped_row_corr>4</remapped_row_corr><remapped_row_failure>No</remapped_row_failure></remapped_rows>"
        "<processes><process_info><pid>5762</pid><process_name>python</process_name><used_memory>1005 MiB</used_memory></process_info></processes>"
    )
    path = save("$ nvidia-smi -q -x\n" + smi(body))
    [sample] = samples(path)
    assert (sample.pci, sample.utilization, sample.temperature_c, sample.power_w) == (
        "0000:3b:00",
        None,
        29,
        68.57,
    )
    assert [(each.pid, each.memory_mib) for each in sample.holders] == [(5762, 1005)]
    assert (sample.rows_remapped_correctable, sample.ecc_corrected, sample.pcie_replays) == (4, None, None)
    assert correlate(events_in(path)) == []


def test_nvidia_smi_identifies_a_card_even_if_it_is_broken(save):
    body = (
        "<serial>0000000000000</serial><vbios_version>96.00.99.00.01</vbios_version><board_part_number>N/A</board_part_number>"
        "<pci><replay_counter>106</replay_counter></pci><gpu_recovery_action>Reset</gpu_recovery_action>"
    )
    path = save(smi(body).replace("<gpu ", "<driver_version>580.65.06</driver_version><gpu ") * 2)
    [card] = events_in(path, kind=GpuIdentified)
    assert (card.serial, card.part_number, card.vbios, card.driver) == ("", "", "96.00.99.00.01", "580.65.06")
    assert samples(path)[0].pcie_replays == 106


def test_an_exporters_labels_identify_a_card(save):
    path = save(
        answer(series("DEV_GPU_TEMP", 60, 61, DCGM_FI_DEV_SERIAL="165", DCGM_FI_DRIVER_VERSION="570.1"))
    )
    assert [(each.serial, each.driver) for each in events_in(path, kind=GpuIdentified)] == [("165", "570.1")]


def test_the_kernel_gives_the_serial_of_the_card_that_it_just_named(save):
    path = save(
        "NVRM: GPU at PCI:0000:3b:00: GPU-bb82030d-bc2b-caba-32a9-0bf2e207a84a\n"
        "NVRM: GPU Board Serial Number: 0322416026235\n"
        "NVRM: Xid (PCI:0000:3b:00): 79, GPU has fallen off the bus.\n"
        "NVRM: Xid (PCI:0000:4c:00): 74, NVLink: fatal error\n"
    )
    assert {each.xid: each.serial for each in events_in(path, kind=Xid)} == {79: "0322416026235", 74: ""}


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ("<temperature><gpu_temp>GPU is lost</gpu_temp></temperature>", "gpu_hardware"),
        ("<gpu_recovery_action>Drain and Reset</gpu_recovery_action>", "gpu_hardware"),
        ("<gpu_recovery_action>Drain P2P</gpu_recovery_action>", "gpu_hardware"),
        ("<remapped_rows><remapped_row_failure>Yes</remapped_row_failure></remapped_rows>", "gpu_hardware"),
        ("<retired_pages><pending_blacklist>Yes</pending_blacklist></retired_pages>", "gpu_degrading"),
        ("<clocks_event_reasons><clocks_event_reason_hw_thermal_slowdown>Active</clocks_event_reason_hw_thermal_slowdown></clocks_event_reasons>", "gpu_throttled"),
    ],
)  # fmt: skip
def test_one_snapshot_can_show_a_bad_state(save, body, cause):
    assert [(each.cause, each.gpus) for each in correlate(events_in(save(smi(body))))] == [
        (cause, ("GPU-a",))
    ]


def test_reports_in_a_loop_show_a_rise_and_the_last_may_be_cut_short(save):
    pages = "<retired_pages><double_bit_retirement><retired_count>{}</retired_count></double_bit_retirement></retired_pages>"
    path = save(smi(pages.format(1)) + smi(pages.format(2), time="Tue Nov  3 09:15:07 2026") + smi("")[:150])
    assert [each.after for each in events_in(path, kind=CounterRose)] == [2]
    assert events_in(path, kind=FlagRaised) == []
    assert read(path)[1][0].problems == ["report 3 is cut short"]
