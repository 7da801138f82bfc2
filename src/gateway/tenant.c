/* A sandbox's state in the worker, and what happens to the sandbox as a whole. */
#include <stdlib.h>

#include "base/file.h"
#include "gateway/worker.h"

static void ask_for_certificate(void *context, const struct host *host, uint16_t port)
{
    struct tenant *tenant = context;
    SCOPED_BUFFER point = {0};
    SCOPED_BUFFER body = {0};
    tls_write_public_point(&tenant->worker->tls, &point);
    buffer_add_number(&body, tenant->index, 4);
    buffer_add_number(&body, port, 2);
    buffer_add_counted(&body, slice_of(host->text), 2);
    buffer_add_counted(&body, buffer_slice(&point), 2);
    worker_tell(tenant->worker, WORKER_CERTIFICATE, buffer_slice(&body));
}

static void ask_for_credential(void *context, size_t index)
{
    struct tenant *tenant = context;
    SCOPED_BUFFER body = {0};
    buffer_add_number(&body, tenant->index, 4);
    buffer_add_number(&body, (uint32_t)index, 2);
    worker_tell(tenant->worker, WORKER_CREDENTIAL, buffer_slice(&body));
}

/* Quarantine */

static void report_quarantine(const struct tenant *tenant, enum finding cause)
{
    SCOPED_BUFFER body = {0};
    buffer_add_number(&body, tenant->index, 4);
    buffer_add_number(&body, cause, 1);
    worker_tell(tenant->worker, WORKER_QUARANTINE, buffer_slice(&body));
}

static void record_quarantine(struct tenant *tenant, const char *by)
{
    bool quarantined = tenant->view.quarantined;
    struct record record = {RECORD_ADMIN,
                            .decision = {quarantined ? REASON_QUARANTINED : REASON_ALLOWED},
                            .action = quarantined ? "quarantine" : "release", .by = by};
    audit_write(&tenant->view.audit, &record);
}

static void cut(struct tenant *tenant)
{
    timer_stop(&tenant->cut_timer);
    proxy_cut(&tenant->proxy);
    dns_tcp_close_all(&tenant->dns_clients);
}

static void on_cut_due(void *context)
{
    struct tenant *tenant = context;
    record_quarantine(tenant, finding_name(tenant->grave_finding));
    cut(tenant);
    report_quarantine(tenant, tenant->grave_finding);
}

/* Nothing new is allowed from here on. What is open is cut later in this pass of the loop. */
static void on_grave_finding(void *context, enum finding finding)
{
    struct tenant *tenant = context;
    if (tenant->view.quarantined)
        return;
    tenant->view.quarantined = true;
    tenant->grave_finding = finding;
    timer_start(&tenant->cut_timer, 0);
}

void tenant_set_quarantine(struct tenant *tenant, bool quarantined, const char *by)
{
    if (timer_running(&tenant->cut_timer))
        on_cut_due(tenant);
    bool changes = tenant->view.quarantined != quarantined;
    tenant->view.quarantined = quarantined;
    if (changes && by[0])
        record_quarantine(tenant, by);
    if (quarantined)
        cut(tenant);
    report_quarantine(tenant, FINDING_COUNT);
}

/* The hosts file */

static void record_hosts_change(struct tenant *tenant, const struct hosts_change *change,
                                bool nested)
{
    SCOPED_BUFFER detail = {0};
    buffer_add_text(&detail, nested                ? "another is mounted over it, which adds"
                             : change->lines.count ? "it gained"
                                                   : "it gained no line");
    VECTOR_EACH (line, &change->lines)
        buffer_printf(&detail, "%s `%s`", line == change->lines.items ? "" : ",", *line);
    if (change->more)
        buffer_printf(&detail, " and %zu more", change->more);

    struct record record = {RECORD_FINDING, .decision = {REASON_HOSTS_FILE},
                            .detail = buffer_text(&detail), .via = "hosts_file",
                            .lines = &change->lines};
    if (change->lines.count)
        record.query = (struct query){&change->name, .address = &change->address};
    audit_write(&tenant->view.audit, &record);
}

void tenant_see_hosts_file(struct tenant *tenant, enum hosts_sighting sighting, int copy)
{
    SCOPED_FD file = copy;
    SCOPED_BUFFER text = {0};
    SCOPED_ARENA arena = {0};
    if (!file_read_all(file, CONFIG_FILE_LIMIT, &text) ||
        tenant->view.audit.ignored & FOUND(HOSTS_TRICK))
        return;
    struct hosts_change change =
        hosts_file_compare(&tenant->hosts_file, buffer_slice(&text), &arena);
    if (sighting == HOSTS_NESTED ? change.lines.count > 0
                                 : sighting == HOSTS_CHANGED && change.changed)
        record_hosts_change(tenant, &change, sighting == HOSTS_NESTED);
    if (sighting != HOSTS_NESTED)
        hosts_file_remember(&tenant->hosts_file, buffer_slice(&text));
}

/* Life */

static struct audit_source audit_source_of(struct tenant *tenant)
{
    const struct policy *policy = tenant->sandbox ? rules_policy(tenant->sandbox->rules) : NULL;
    record_format_sandbox(&tenant->record_fields, policy ? tenant->sandbox->config : NULL, policy);
    return (struct audit_source){
        .audit = tenant->worker->audit,
        .sandbox_fields = buffer_slice(&tenant->record_fields),
        .recent = policy && policy->secretive ? NULL : &tenant->recent,
        .ignored = policy ? policy_ignores(policy) : 0,
        .grave = policy ? policy_reacts_to(policy, REACTION_QUARANTINE) : 0,
        .on_grave = on_grave_finding,
        .context = tenant,
    };
}

struct tenant *worker_tenant(struct worker *worker, uint32_t index)
{
    static const credential_list NO_CREDENTIALS;
    static const struct proxy_requests REQUESTS = {ask_for_certificate, ask_for_credential};
    struct gateway *gateway = worker->gateway;
    const struct sandbox *sandbox = NULL;
    if (index < gateway->sandboxes.count)
        sandbox = &gateway->sandboxes.items[index];
    else
        index = (uint32_t)gateway->sandboxes.count;
    if (worker->tenants[index])
        return worker->tenants[index];

    struct tenant *tenant = worker->tenants[index] = NEW(struct tenant);
    *tenant = (struct tenant){.worker = worker, .sandbox = sandbox, .index = index};
    timer_init(&tenant->cut_timer, on_cut_due, tenant);
    view_init(&tenant->view, sandbox ? sandbox->rules : NULL, &gateway->guard,
              &gateway->config->upstream.parent, audit_source_of(tenant), worker->resolver);
    proxy_init(&tenant->proxy, &tenant->view, &worker->tls,
               sandbox ? &sandbox->credentials : &NO_CREDENTIALS, &REQUESTS, tenant);
    if (sandbox) {
        tenant->proxy.neighbours =
            (struct neighbours){worker->collusion, gateway->config->sandboxes.items, index};
        tenant->view.restarted_at = sandbox->restarted_at;
        tenant->view.issued.incomplete = sandbox->restarted_at != 0;
    }
    visitors_init(&tenant->visitors, &tenant->proxy);
    return tenant;
}

void tenant_free(struct tenant *tenant)
{
    dns_tcp_close_all(&tenant->dns_clients);
    visitors_free(&tenant->visitors);
    proxy_free(&tenant->proxy);
    if (timer_running(&tenant->cut_timer))
        on_cut_due(tenant);
    buffer_free(&tenant->hosts_file.text);
    view_free(&tenant->view);
    recent_free(&tenant->recent);
    buffer_free(&tenant->record_fields);
    free(tenant);
}
