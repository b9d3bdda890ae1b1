"""A Django site in one file."""

import os
import socket

from django.conf import settings
from django.core.wsgi import get_wsgi_application
from django.http import HttpResponse
from django.urls import path

settings.configure(ROOT_URLCONF=__name__, ALLOWED_HOSTS=["*"])


def invoice(request, number):
    with socket.create_connection(("127.0.0.1", int(os.environ["BACKEND"]))) as backend:
        return HttpResponse(backend.recv(100))


urlpatterns = [path("invoices/<int:number>", invoice), path("", lambda _: HttpResponse("ok"))]
app = get_wsgi_application()
