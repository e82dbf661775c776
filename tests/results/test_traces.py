import json
import math

import numpy as np
import pytest

from simapp.errors import UserError
from simapp.results.traces import read_trace

HEADER = (
    "episode,steps,X,Y,yaw,steer,throttle,action,reward,done,all_wheels_on_track,progress,closest_waypoint,"
    "track_len,tstamp,episode_status,pause_duration,obstacle_crash_counter,wall_clock"
)
ROWS = [
    "0,1.0,3.25,-0.5,179.0,-15.0,1.5,[-15.0 1.5],0.0,False,True,0.8,1,17.7,6.7,prepare,0.0,0,1745.5",
    "0,2.0,3.125,-0.5,-179.0,30.0,2.0,[30.0 2.0],1.0,False,True,0.9,1,17.7,6.8,in_progress,0.0,0,1745.6",
    "0,3.0,3.0,-0.75,-170.0,0.0,4.0,[0.0 4.0],1.0,True,False,1.0,1,17.7,6.9,off_track,0.0,0,1745.7",
]
TABLE = "\n".join([HEADER, *ROWS, ""])


def each_line(change, lines=(HEADER, *ROWS)):
    return "\n".join(map(change, lines)) + "\n"


def columns(count):
    return lambda line: ",".join(line.split(",")[:count])


FORMS = {
    "19 columns": TABLE,
    "16 columns": each_line(columns(16)),
    "no header": each_line(columns(17), ROWS),
    "Windows": "\N{BYTE ORDER MARK}" + TABLE.replace("\n", "\r\n"),
    "decimal commas": TABLE.replace(",", ";").replace(".", ","),
    "tabs": TABLE.replace(",", "\t"),
    "quotes": each_line(lambda line: ",".join(f'"{cell}"' for cell in line.split(","))),
    "a title and empty rows": "My run, day 2\n,,,\n" + TABLE.replace("\n", "\n,,,\n\n"),
    "other order": each_line(lambda line: ",".join(reversed(line.split(",")))),
    "deepracer-utils' names": TABLE.replace("X,Y,yaw,steer,throttle", "x,y,heading,steering_angle,speed"),
    "joined files": "\n".join([HEADER, ROWS[0], HEADER, *ROWS[1:]]),
    "cut short": TABLE + "1,1.0,3.2",
    "a log": "Starting\n" + each_line(lambda row: f"robomaker-1 | SIM_TRACE_LOG:{row}\nReset agent", ROWS),
    "a comma in the action": each_line(lambda row: "SIM_TRACE_LOG:" + row.replace(" ", ", "), ROWS),
    "lines logged twice": each_line(lambda row: f"SIM_TRACE_LOG:{row}\n[INFO] SIM_TRACE_LOG:{row}", ROWS),
    "coloured output": each_line(lambda row: f"\x1b[0mSIM_TRACE_LOG:{columns(16)(row)}\x1b[0m", ROWS),
    "CloudWatch JSON": json.dumps([{"message": f"SIM_TRACE_LOG:{columns(16)(row)}\n"} for row in ROWS]),
}


def read(tmp_path, text, encoding="utf-8"):
    path = tmp_path / "trace.csv"
    path.write_bytes(text.encode(encoding))
    return read_trace(path)


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_trace(tmp_path, form):
    trace = read(tmp_path, FORMS[form])
    assert trace.steps.tolist() == [1, 2, 3]
    assert trace.position.tolist() == [3.25 - 0.5j, 3.125 - 0.5j, 3 - 0.75j]
    assert np.degrees(trace.yaw) == pytest.approx([179, 181, 190])
    assert trace.commands.tolist() == [[-15, 1.5], [30, 2], [0, 4]]
    assert trace.driving.tolist() == [False, True, False]


@pytest.mark.parametrize(("yaw", "steer"), [(1.5708, 0.5236), (90, 30)])
def test_a_log_of_15_columns_may_be_in_radians(tmp_path, yaw, steer):
    line = "SIM_TRACE_LOG:0,{},3.05,0.68,{},{},1.0,5,1.0,{},True,0.7,1,17.6,1558000000.5\n"
    trace = read(tmp_path, line.format(2, yaw, steer, False) + line.format(3, yaw, steer, True))
    assert trace.yaw[0] == pytest.approx(math.pi / 2, abs=1e-4)
    assert trace.commands[0, 0] == pytest.approx(30, abs=1e-3)
    assert trace.driving.tolist() == [True, False]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no SIM_TRACE_LOG lines"),
        (HEADER, "no rows"),
        (TABLE.replace("yaw", "angle"), "line 1 lacks yaw"),
        (TABLE.replace("episode_status", "other"), "lacks episode_status"),
        (TABLE.replace("3.125", "nan"), "line 3 has 'nan' for x"),
        (TABLE.replace("3.125", ""), "line 3 has '' for x"),
        (TABLE.replace(ROWS[1], "0,2.0,3.1"), "line 3 has only 3 columns"),
    ],
)
def test_a_broken_trace_is_refused_with_the_cause(tmp_path, text, message):
    with pytest.raises(UserError, match=message):
        read(tmp_path, text)


def test_utf_16_is_refused_with_the_remedy(tmp_path):
    with pytest.raises(UserError, match="save it as UTF-8"):
        read(tmp_path, TABLE, "utf-16")


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(UserError, match=r"absent\.csv cannot be read"):
        read_trace(tmp_path / "absent.csv")
