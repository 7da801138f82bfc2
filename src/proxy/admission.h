/* Judges an exchange's request, and sends it on its way or refuses it. Private to proxy/. */
#pragma once

#include "proxy/exchange.h"

/* For the client's leg, once it has parsed the head. */
void admission_begin(struct exchange *exchange);

/* More of a held body has come. */
void admission_read_body(struct exchange *exchange, bool whole);
