package sandbox

import (
	"errors"
	"os"
	"syscall"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/shakedown/shakedown/internal/simulator/upstream"
)

// giveHeadStart runs virt-api before there is a pod for it, since it builds its schemas for four seconds
// before it calls anyone. Its kubeconfig is a pipe, at which it waits until its pod has come.
func (r *controllerRuntime) giveHeadStart() error {
	s := r.sandbox
	objects, err := installer{s}.controllerManifests(s.firstRelease())
	for _, object := range objects.ofKind("Deployment") {
		if object.GetName() != string(upstream.VirtAPI) {
			continue
		}
		var deployment appsv1.Deployment
		if err := convert(object.Object, &deployment); err != nil {
			return err
		}
		pod := &corev1.Pod{ObjectMeta: deployment.Spec.Template.ObjectMeta, Spec: deployment.Spec.Template.Spec}
		pod.Namespace, pod.Name = deployment.Namespace, deployment.Name
		if err := syscall.Mkfifo(s.kubeconfigOf(identityOf(pod)), 0o600); err != nil {
			return err
		}
		r.ahead, err = r.start(pod, nil)
	}
	return err
}

// catchUp gives the container that is ahead to the first pod of its program. For any other it returns nil.
func (r *controllerRuntime) catchUp(pod *corev1.Pod) (c *container) {
	if r.ahead == nil || pod.Annotations[annotationProgram] != string(upstream.VirtAPI) {
		return nil
	}
	c, r.ahead = r.ahead, nil
	c.pod.Store(pod)
	go func() {
		s := r.sandbox
		if err := errors.Join(os.Link(c.log, s.logOf(pod)), s.loginThroughPipe(identityOf(pod))); err != nil {
			s.fail(err)
		}
	}()
	return c
}

// loginThroughPipe waits for the pipe's reader, and leaves a plain file for its further reads.
func (s *Sandbox) loginThroughPipe(user string) error {
	path := s.kubeconfigOf(user)
	pipe, err := os.OpenFile(path, os.O_WRONLY, 0)
	if err != nil {
		return err
	}
	defer pipe.Close()
	if err := os.Remove(path); err != nil {
		return err
	}
	_, err = s.login(user)
	content, readErr := os.ReadFile(path)
	_, writeErr := pipe.Write(content)
	return errors.Join(err, readErr, writeErr)
}
