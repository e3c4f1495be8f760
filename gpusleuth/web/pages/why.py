"""The page on which a job's owner pastes or drops a log, and gets the answer of `why`."""

from asyncio import Lock
from http import HTTPStatus

from fastapi import Request, Response
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import UploadFile

from collectors.files.limits import MIB
from gpusleuth.web.rendering import page
from gpusleuth.web.typed import Pages
from gpusleuth.web.uploads import Upload, judge_uploads

router = Pages()

LARGEST_UPLOAD = 8 * MIB
MOST_FILES = 64
TOO_LARGE = (
    f"The page takes {LARGEST_UPLOAD // MIB} MiB at most. Send the end of the log, from `tail -c 7M`, "
    "or give all of it to `gpusleuth why`."
)
_LIMITS = {"largest": LARGEST_UPLOAD, "most_files": MOST_FILES, "too_large": TOO_LARGE}


@router.get("/why")
def why(request: Request) -> Response:
    return page(request, "why.html", **_LIMITS, answer=None, pasted="")


@router.post("/why")
async def answer(request: Request) -> Response:
    async with request.form(max_files=MOST_FILES, max_fields=1, max_part_size=LARGEST_UPLOAD) as form:
        pasted = str(form.get("log", "")).replace("\r\n", "\n")
        files = (each for each in form.getlist("files") if isinstance(each, UploadFile))
        uploads = [Upload(each.filename, await each.read()) for each in files if each.filename]
    if pasted.strip():
        uploads.append(Upload("pasted.log", pasted.encode(errors="replace")))
    one_at_a_time: Lock = request.app.state.judging
    async with one_at_a_time:
        found = await run_in_threadpool(judge_uploads, uploads, request.app.state.settings)
    status = HTTPStatus.OK if found.was_read else HTTPStatus.BAD_REQUEST
    return await run_in_threadpool(page, request, "why.html", status, **_LIMITS, answer=found, pasted=pasted)
