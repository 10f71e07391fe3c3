from flask import Flask
from flask_limiter import Limiter
from flask_limiter.util import get_remote_address

app = Flask(__name__)
limiter = Limiter(key_func=get_remote_address, app=app, default_limits=["@COUNT@/@PERIOD@"])


@app.route("/<item>")
def answer(item):
    return "ok"


app.run("127.0.0.1", @PORT@)
