{{- /* The user's pod spec with exitgate in it, as JSON. */}}
{{- define "agent.pod" }}
{{- $pod := mergeOverwrite (dict "automountServiceAccountToken" false) (deepCopy .Values.pod) }}
{{- range concat $pod.containers ($pod.initContainers | default list) }}
  {{- include "agent.confine" (list $ .) }}
  {{- include "agent.equip" (list $ .) }}
{{- end }}
{{- range $key, $ours := include "agent.additions" . | fromYaml }}
  {{- $_ := set $pod $key (concat $ours (get $pod $key | default list)) }}
{{- end }}
{{- toJson $pod }}
{{- end }}

{{- /* These two take the root and one of the user's containers, which they change. */}}

{{- define "agent.confine" }}
{{- $container := index . 1 }}
{{- $inherited := pick ((index . 0).Values.pod.securityContext | default dict) "runAsUser" "runAsGroup" "seccompProfile" }}
{{- $context := include "agent.default-context" . | fromYaml }}
{{- range list $inherited $container.securityContext }}
  {{- range $key, $value := . }}{{ $_ := set $context $key $value }}{{ end }}
{{- end }}
{{- $_ := set $container "securityContext" $context }}
{{- include "agent.check-container" $container }}
{{- end }}

{{- /* The user is always given, since the image's could be root or the gateway's. */}}
{{- define "agent.default-context" }}
runAsUser: 1000
runAsGroup: 1000
runAsNonRoot: true
allowPrivilegeEscalation: false
capabilities: {drop: [ALL]}
seccompProfile: {type: RuntimeDefault}
{{- end }}

{{- define "agent.equip" }}
{{- $root := index . 0 }}
{{- $container := index . 1 }}
{{- $ours := include "agent.equipment" $root | fromYaml }}
{{- range list "env" "volumeMounts" }}
  {{- $_ := set $container . (concat (get $ours .) (get $container . | default list)) }}
{{- end }}
{{- with $ours.command }}
  {{- $needed := "needs a `command`, to get its variables on a cluster without EnvFiles" }}
  {{- $_ := set $container "command" (concat . (required (print $container.name " " $needed) $container.command)) }}
{{- end }}
{{- end }}

{{- define "agent.equipment" }}
{{- $proxied := eq .Values.mode "proxy" }}
{{- $trust := $proxied | ternary "given" "trust" }}
{{- $given := concat .Values.masks ($proxied | ternary (list "EXITGATE_PROXY") list) }}
{{- $proxies := $proxied | ternary (splitList " " "HTTP_PROXY HTTPS_PROXY ALL_PROXY http_proxy https_proxy all_proxy") list }}
{{- $quoted := semverCompare ">=1.35-0" .Capabilities.KubeVersion.Version }}
{{- $envFiles := kindIs "bool" .Values.envFiles | ternary .Values.envFiles $quoted }}
volumeMounts:
  - {name: exitgate-given, mountPath: /exitgate/given, readOnly: true}
  - {name: exitgate-{{ $trust }}, mountPath: /exitgate/trust, readOnly: true}
  - name: exitgate-{{ $trust }}
    subPath: bundle.pem
    mountPath: /etc/ssl/certs/ca-certificates.crt
    readOnly: true
env:
  {{- range .Files.Lines "trust-variables.txt" }}
  - {name: {{ . }}, value: /exitgate/trust/bundle.pem}
  {{- end }}
  - {name: JAVA_TOOL_OPTIONS, value: -Djavax.net.ssl.trustStore=/exitgate/trust/bundle.jks}
  {{- if $proxied }}
  - {name: NO_PROXY, value: "localhost,127.0.0.1,::1"}
  - {name: no_proxy, value: "localhost,127.0.0.1,::1"}
  - {name: NODE_USE_ENV_PROXY, value: "1"}
  {{- end }}
{{- if $envFiles }}
  {{- range $given }}
  - name: {{ quote . }}
    valueFrom:
      fileKeyRef: {volumeName: exitgate-given, path: environment{{ if not $quoted }}.plain{{ end }}, key: {{ quote . }}}
  {{- end }}
  {{- range $proxies }}
  - {name: {{ . }}, value: $(EXITGATE_PROXY)}
  {{- end }}
{{- else if $given }}
command:
  - sh
  - -aec
  - '. /exitgate/given/environment; {{ range $proxies }}{{ . }}=$EXITGATE_PROXY; {{ end }}exec "$@"'
  - sh
{{- end }}
{{- end }}
