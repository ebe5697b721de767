// Package podexec runs `sink` in a server pod, for a client that has only a kubeconfig.
// The client needs no access to the Secrets, and no network route to Kafka or the subscribers.
package podexec

import (
	"context"
	"errors"
	"fmt"
	"io"

	authenticationv1 "k8s.io/api/authentication/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/kubernetes"
	"k8s.io/client-go/kubernetes/scheme"
	"k8s.io/client-go/rest"
	"k8s.io/client-go/tools/remotecommand"
	"k8s.io/client-go/util/exec"
	"k8s.io/streaming/pkg/httpstream"
)

const (
	podSelector    = "app.kubernetes.io/name=kafkasink"
	containerName  = "sink"
	executablePath = "/sink"
)

// Client executes commands in the server pods of one namespace.
type Client struct {
	config    *rest.Config
	kube      kubernetes.Interface
	namespace string
}

// NewClient returns a Client for namespace. It sends no request.
func NewClient(config *rest.Config, namespace string) (*Client, error) {
	kube, err := kubernetes.NewForConfig(config)
	return &Client{config, kube, namespace}, err
}

// FetchUsername returns the user that the kubeconfig authenticates as, or "" if the request fails.
func (c *Client) FetchUsername(ctx context.Context) string {
	review, err := c.kube.AuthenticationV1().SelfSubjectReviews().Create(
		ctx, new(authenticationv1.SelfSubjectReview), metav1.CreateOptions{})
	if err != nil {
		return ""
	}
	return review.Status.UserInfo.Username
}

// RunCommand runs `sink args…` in a ready pod, and returns its exit code.
func (c *Client) RunCommand(
	ctx context.Context, stdin io.Reader, stdout, stderr io.Writer, args ...string,
) (int, error) {
	name, err := c.selectPod(ctx)
	if err != nil {
		return 0, err
	}
	url := c.kube.CoreV1().RESTClient().Post().Namespace(c.namespace).Resource("pods").Name(name).
		SubResource("exec").VersionedParams(&corev1.PodExecOptions{
		Container: containerName, Command: append([]string{executablePath}, args...),
		Stdin: true, Stdout: true, Stderr: true,
	}, scheme.ParameterCodec).URL()
	// As kubectl does: WebSockets work through proxies, and SPDY is for older clusters.
	webSocket, webSocketErr := remotecommand.NewWebSocketExecutor(c.config, "GET", url.String())
	spdy, spdyErr := remotecommand.NewSPDYExecutor(c.config, "POST", url)
	if err := errors.Join(webSocketErr, spdyErr); err != nil {
		return 0, err
	}
	executor, err := remotecommand.NewFallbackExecutor(webSocket, spdy, func(err error) bool {
		return httpstream.IsUpgradeFailure(err) || httpstream.IsHTTPSProxyError(err)
	})
	if err == nil {
		err = executor.StreamWithContext(ctx, remotecommand.StreamOptions{Stdin: stdin, Stdout: stdout, Stderr: stderr})
	}
	if exit, ok := errors.AsType[exec.CodeExitError](err); ok {
		return exit.Code, nil
	} else if err != nil {
		return 0, fmt.Errorf("cannot run in pod %s/%s: %w", c.namespace, name, err)
	}
	return 0, nil
}

// selectPod returns the newest ready pod, which a rollout replaces last.
func (c *Client) selectPod(ctx context.Context) (string, error) {
	pods, err := c.kube.CoreV1().Pods(c.namespace).List(ctx, metav1.ListOptions{LabelSelector: podSelector})
	if err != nil {
		return "", fmt.Errorf("cannot list the server pods: %w", err)
	}
	var newest corev1.Pod
	for _, pod := range pods.Items {
		for _, condition := range pod.Status.Conditions {
			if condition.Type == corev1.PodReady && condition.Status == corev1.ConditionTrue &&
				pod.DeletionTimestamp == nil && newest.CreationTimestamp.Before(&pod.CreationTimestamp) {
				newest = pod
			}
		}
	}
	if newest.Name == "" {
		return "", fmt.Errorf("namespace %s at %s has no ready pod with the label %s",
			c.namespace, c.config.Host, podSelector)
	}
	return newest.Name, nil
}
