"""Lets a browser trade the token for a cookie, and sign out."""

from urllib.parse import parse_qs

from fastapi import APIRouter, Request, Response
from fastapi.responses import HTMLResponse, RedirectResponse

from vqmon_engine.service.access import COOKIE, SESSION_S, Access
from vqmon_engine.service.ended_logins import EndedLogins

_HEADERS = {
    "Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; "
    "form-action 'self'; frame-ancestors 'none'",
    "Cache-Control": "no-store",
}
_FORM = """<!doctype html>
<html lang="en">
<meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<title>Log in to vqmon</title>
<style>
  :root { color-scheme: light dark; font: 16px/1.5 system-ui, sans-serif }
  form { display: grid; gap: .75rem; max-width: 24rem; margin: 15vh auto; padding: 1rem }
  input, button { font: inherit; padding: .5rem }
</style>
<form method="post">
  <h1>vqmon</h1>
  <label for="token">Token</label>
  <input id="token" name="token" type="password" autocomplete="current-password" required autofocus>
  <button>Log in</button>
  <p role="status">%s</p>
</form>
</html>
"""
_HINT = "It is the setting serve.token or, without that, in the file “token” in VQMON_HOME."


def router(access: Access, ended: EndedLogins) -> APIRouter:
    routes = APIRouter()

    @routes.get("/login")
    def form(request: Request) -> Response:
        has_ended = COOKIE in request.cookies and not request.state.is_logged_in
        words = f"Your login has ended: give the token again. {_HINT}" if has_ended else _HINT
        return HTMLResponse(_FORM % words, headers=_HEADERS)

    @routes.post("/login")
    async def log_in(request: Request) -> Response:
        fields = parse_qs((await request.body()).decode(errors="replace"))
        if not access.is_token(fields.get("token", [""])[0].strip()):
            return HTMLResponse(_FORM % f"That is not the token. {_HINT}", 401, _HEADERS)
        # The query holds the view that was asked for. The browser keeps the fragment by itself.
        response = RedirectResponse(f"./?{request.url.query}".rstrip("?"), 303)
        is_tls = access.public_url.startswith("https:") or request.url.scheme == "https"
        response.set_cookie(COOKIE, access.new_session(), SESSION_S, httponly=True, secure=is_tls)
        return response

    @routes.get("/api/login")
    async def status(request: Request) -> dict[str, bool]:
        return {"logged_in": access.guarded and request.state.is_logged_in}

    @routes.post("/logout")
    def sign_out(request: Request) -> Response:
        if session := access.session_of(request):
            ended.add(session)
        response = Response(status_code=204)
        response.delete_cookie(COOKIE)
        return response

    return routes
