import django
from django.conf import settings

settings.configure(
    ROOT_URLCONF=__name__,
    ALLOWED_HOSTS=["127.0.0.1"],
    INSTALLED_APPS=["django.contrib.auth", "django.contrib.contenttypes"],
    REST_FRAMEWORK={
        "DEFAULT_THROTTLE_CLASSES": ["rest_framework.throttling.AnonRateThrottle"],
        "DEFAULT_THROTTLE_RATES": {"anon": "@COUNT@/@PERIOD@"},
    },
)
django.setup()

from django.core.servers.basehttp import run
from django.core.wsgi import get_wsgi_application
from django.urls import path
from rest_framework.decorators import api_view
from rest_framework.response import Response


@api_view()
def answer(request, item):
    return Response("ok")


urlpatterns = [path("<item>", answer)]
run("127.0.0.1", @PORT@, get_wsgi_application(), threading=True)
