package controller

import (
	"crypto/tls"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	"knative.dev/pkg/network"
	"knative.dev/pkg/system"

	"github.com/kafkasink-dev/sink/internal/auth"
	"github.com/kafkasink-dev/sink/internal/controller/resolve"
	"github.com/kafkasink-dev/sink/internal/telemetry"
)

// settingsLoader reads the ConfigMaps and the server Secret in the controller's own namespace.
type settingsLoader struct {
	clients   clients
	telemetry *telemetry.Telemetry

	features, observability, upstreamConfig, trustBundles *objectCache[corev1.ConfigMap]
	serverSecret                                          *objectCache[corev1.Secret]

	// settings keeps the last valid value of each field after an invalid edit.
	settings resolve.Settings
	// verifierSource is the discovery URL and trust bundle that settings.Verifier was created with.
	verifierSource     string
	lastReportedErrors map[string]string // by Event reason
}

func newSettingsLoader(
	factory cacheFactory, clients clients, telemetry *telemetry.Telemetry, options Options,
) *settingsLoader {
	namespace := system.Namespace()
	watchConfigMap := func(name string) *objectCache[corev1.ConfigMap] {
		return startCache[corev1.ConfigMap](factory, configMapResource, selectByName(namespace, name))
	}
	l := &settingsLoader{
		clients: clients, telemetry: telemetry, lastReportedErrors: map[string]string{},
		features:       watchConfigMap(resolve.FeaturesConfigMap),
		observability:  watchConfigMap("config-observability"),
		upstreamConfig: watchConfigMap(upstreamConfigMap),
		trustBundles: startCache[corev1.ConfigMap](factory, configMapResource,
			watchOptions{namespace: namespace, LabelSelector: "networking.knative.dev/trust-bundle=true"}),
		settings: resolve.Settings{
			ServiceName: options.Service, Namespace: namespace, RelaysOnly: options.Server.RelaysOnly,
			ServiceHost: network.GetServiceHostname(options.Service, namespace),
		},
	}
	l.serverSecret = startCache[corev1.Secret](factory, secretResource, selectByName(namespace, l.getServerSecretName()))
	return l
}

func (l *settingsLoader) getServerSecretName() string { return l.settings.ServiceName + "-server-tls" }

func (l *settingsLoader) checkSynced() error {
	return errors.Join(l.features.checkSynced(), l.observability.checkSynced(), l.upstreamConfig.checkSynced(),
		l.trustBundles.checkSynced(), l.serverSecret.checkSynced())
}

// loadSettings returns the current settings. It also configures telemetry, and reports invalid ConfigMaps.
func (l *settingsLoader) loadSettings() resolve.Settings {
	l.loadFeatures()
	if object := l.upstreamConfig.getSingleObject(); object != nil && !l.settings.RelaysOnly {
		l.reportConfigError(object, "ProducerPropertiesIgnored", checkIgnoredProperties(object.Value.Data))
	}
	l.configureTelemetry()
	l.loadTrustBundle()
	l.loadCertificate()
	settings := &l.settings
	source := settings.Features.DiscoveryURL + settings.TrustBundle
	if settings.Features.IsOIDCEnabled && l.verifierSource != source {
		discover := newDiscoverFunc(l.clients.kube, settings.Features.DiscoveryURL, settings.TrustBundle)
		settings.Verifier, l.verifierSource = auth.NewVerifier(discover), source
	}
	return l.settings
}

// loadFeatures keeps the last valid features after an invalid edit, so that a typo cannot disable authentication.
func (l *settingsLoader) loadFeatures() {
	object := l.features.getSingleObject()
	features, err := resolve.ParseFeatures(getConfigMapData(object))
	if err == nil {
		l.settings.Features, l.settings.FeaturesErr = features, nil
	} else if l.settings.Features == (resolve.Features{}) {
		l.settings.FeaturesErr = err
	}
	l.reportConfigError(object, "InvalidFeatures", err)
}

// configureTelemetry keeps the last valid configuration after an invalid edit.
func (l *settingsLoader) configureTelemetry() {
	object := l.observability.getSingleObject()
	telemetryConfig, err := telemetry.ParseConfigMap(getConfigMapData(object))
	if err == nil {
		err = l.telemetry.Configure(telemetryConfig)
	}
	if err != nil {
		err = fmt.Errorf("ConfigMap config-observability: %w", err)
	}
	l.reportConfigError(object, "InvalidObservability", err)
}

func (l *settingsLoader) loadTrustBundle() {
	var pem strings.Builder
	for _, bundle := range l.trustBundles.listObjects() {
		for _, key := range slices.Sorted(maps.Keys(bundle.Value.Data)) {
			pem.WriteString(bundle.Value.Data[key] + "\n")
		}
	}
	l.settings.TrustBundle = pem.String()
}

// loadCertificate keeps the last valid certificate if the Secret is missing or invalid.
func (l *settingsLoader) loadCertificate() {
	settings, key := &l.settings, l.settings.Namespace+"/"+l.getServerSecretName()
	object := l.serverSecret.getSingleObject()
	if object == nil {
		settings.CertificateVersion = ""
		settings.CertificateErr = fmt.Errorf("there is no Secret %s: create it with tls.crt, tls.key and ca.crt", key)
		return
	}
	settings.CertificateVersion = object.ResourceVersion
	data := object.Value.Data
	certificate, err := tls.X509KeyPair(data[corev1.TLSCertKey], data[corev1.TLSPrivateKeyKey])
	if err != nil {
		settings.CertificateErr = fmt.Errorf("the Secret %s has no valid tls.crt and tls.key: %w", key, err)
		return
	}
	settings.Certificate, settings.CertificateErr, settings.CACerts = &certificate, nil, string(data["ca.crt"])
}

// reportConfigError logs err and emits it as an Event on object, unless it is nil or was already reported.
func (l *settingsLoader) reportConfigError(object *resolve.Object[corev1.ConfigMap], reason string, err error) {
	if err == nil {
		delete(l.lastReportedErrors, reason)
	} else if l.lastReportedErrors[reason] != err.Error() {
		l.lastReportedErrors[reason] = err.Error()
		l.clients.log.Warn(err.Error(), "reason", reason)
		l.clients.recorder.Event(object.Value, corev1.EventTypeWarning, reason, err.Error())
	}
}

func getConfigMapData(object *resolve.Object[corev1.ConfigMap]) map[string]string {
	if object == nil {
		return nil
	}
	return object.Value.Data
}
