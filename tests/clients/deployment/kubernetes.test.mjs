// The overlays on a real API server. It has no nodes, so pods are admitted but never run.
import assert from 'node:assert/strict';
import { generateKeyPairSync } from 'node:crypto';
import { appendFileSync, cpSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { test } from 'node:test';
import { freePort, newFolder, run, start } from './backing.mjs';
import { BINARY, IMAGE, ROOT, SERVICES } from './chancery.mjs';

const home = newFolder();
const [store, peer, port] = [`http://127.0.0.1:${await freePort()}`, `http://127.0.0.1:${await freePort()}`, await freePort()];
const flags = (values) => Object.entries(values).map(([name, value]) => `--${name}=${value}`);
writeFileSync(join(home, 'key'), generateKeyPairSync('ec', { namedCurve: 'P-256' }).privateKey.export({ type: 'sec1', format: 'pem' }));
writeFileSync(join(home, 'tokens'), 'token,admin,1,system:masters');
start('etcd', flags({ 'listen-client-urls': store, 'advertise-client-urls': store, 'listen-peer-urls': peer }), { cwd: home });
const server = start(
  'kube-apiserver',
  flags({
    'etcd-servers': store,
    'bind-address': '127.0.0.1',
    'advertise-address': '127.0.0.1',
    'endpoint-reconciler-type': 'none',
    'secure-port': port,
    'cert-dir': home,
    'token-auth-file': 'tokens',
    'service-account-issuer': 'https://localhost',
    'service-account-key-file': 'key',
    'service-account-signing-key-file': 'key',
    // No controller is there to make the default account.
    'disable-admission-plugins': 'ServiceAccount',
  }),
  { cwd: home },
);
const access = flags({ server: `https://127.0.0.1:${port}`, 'certificate-authority': join(home, 'apiserver.crt'), token: 'token', namespace: 'chancery' });
const kubectl = (args, input) => run('kubectl', [...access, '--warnings-as-errors', ...args], { input, env: { PATH: process.env.PATH, HOME: home } });
await server.until(() => kubectl(['get', '--raw', '/readyz']));

/** Gives the objects as the server keeps them, by kind. */
async function apply(folder) {
  const { items } = JSON.parse(await kubectl(['apply', '--kustomize', folder, '--validate=strict', '--output=json']));
  return Object.groupBy(items, (it) => it.kind);
}

// Pod Security only warns about a workload. It refuses pods.
function admit(templates) {
  const items = templates.map(({ spec }, at) => ({ apiVersion: 'v1', kind: 'Pod', metadata: { name: `pod-${at}` }, spec }));
  return kubectl(['create', '--dry-run=server', '--filename=-'], JSON.stringify({ apiVersion: 'v1', kind: 'List', items }));
}

function templateOf({ spec: { template, volumeClaimTemplates = [] } }) {
  const claims = volumeClaimTemplates.map(({ metadata: { name } }) => ({ name, persistentVolumeClaim: { claimName: name } }));
  return { ...template, spec: { ...template.spec, volumes: [...(template.spec.volumes ?? []), ...claims] } };
}

const component = (it) => it.metadata.labels['app.kubernetes.io/component'];
const named = (objects, name) => objects.find((it) => it.metadata.name === name) ?? assert.fail(`Nothing is called ${name}.`);
const selects = ({ matchLabels = {}, matchExpressions = [] }, { metadata: { labels } }) =>
  Object.entries(matchLabels).every(([key, value]) => labels[key] === value) && matchExpressions.every(({ key, values }) => values.includes(labels[key]));

function mayConnect(policies, from, to, number) {
  const allows = (pod, direction, side, other) =>
    policies
      .filter(({ spec }) => selects(spec.podSelector, pod))
      .flatMap(({ spec }) => spec[direction] ?? [])
      .some((rule) => rule.ports.some((it) => it.port === number) && (rule[side]?.some((it) => it.podSelector && selects(it.podSelector, other)) ?? true));
  return allows(from, 'egress', 'to', to) && allows(to, 'ingress', 'from', from);
}

// What docs/deployment.md says to put in the Secret.
const KEY = { CHANCERY_INTERNAL_KEY: 'k'.repeat(64) };
const SECRETS = {
  bundled: { ...KEY, POSTGRES_PASSWORD: 'p', NATS_PASSWORD: 'n' },
  managed: { ...KEY, CHANCERY_DATABASE_URL: 'postgres://u:p@127.0.0.1/d', CHANCERY_NATS_URL: 'nats://127.0.0.1' },
};

/** A container's arguments and variables, as the kubelet works them out. */
function resolve(template, maps, secret) {
  const [{ envFrom = [], env, args }] = template.spec.containers;
  const variables = Object.assign({}, ...envFrom.map(({ configMapRef }) => (configMapRef ? named(maps, configMapRef.name).data : secret)));
  const known = (value, name) => value ?? assert.fail(`${name} has no value.`);
  const expand = (text) => text.replaceAll(/\$\((\w+)\)/g, (_, name) => known(variables[name], name));
  for (const { name, value, valueFrom: { secretKeyRef, fieldRef } = {} } of env) {
    const referred = secretKeyRef ? secret[secretKeyRef.key] : template.metadata.labels[fieldRef?.fieldPath.split("'")[1]];
    variables[name] = value ? expand(value) : known(referred, name);
  }
  return { args: args.map(expand), variables };
}

for (const [overlay, secret] of Object.entries(SECRETS)) {
  test(`the ${overlay} overlay`, async (t) => {
    const objects = await apply(join(ROOT, 'k8s', overlay));
    const [pods, stores] = [objects.Deployment.map(templateOf), (objects.StatefulSet ?? []).map(templateOf)];

    await t.test('has pods that are admitted, where one that may be root is not', async () => {
      await admit([...pods, ...stores]);
      await assert.rejects(admit([{ spec: { ...pods[0].spec, securityContext: {} } }]), /violates PodSecurity "restricted/);
    });

    await t.test('replicates everything but workspace', () => {
      const replicated = SERVICES.filter((name) => name !== 'workspace').toSorted();
      const scaled = objects.HorizontalPodAutoscaler.filter(({ spec }) => spec.minReplicas > 1);
      assert.deepEqual(scaled.map(({ spec }) => component(named(objects.Deployment, spec.scaleTargetRef.name))).toSorted(), replicated);
      const guarded = objects.PodDisruptionBudget.flatMap(({ spec }) => pods.filter((pod) => selects(spec.selector, pod)));
      assert.deepEqual(guarded.map(component).toSorted(), replicated);
    });

    await t.test('gives each service settings that Chancery takes, with addresses that lead to the others', async () => {
      const settings = named(objects.ConfigMap, pods[0].spec.volumes[0].projected.sources[0].configMap.name).data['chancery.toml'];
      for (const name of SERVICES.filter((it) => it !== 'gateway')) {
        const url = new URL(settings.match(new RegExp(`^${name} = "(.*)"`, 'm'))[1]);
        const { spec } = named(objects.Service, url.hostname);
        assert.deepEqual([spec.clusterIP, spec.ports[0].port], ['None', Number(url.port)]);
        assert.deepEqual(pods.filter((pod) => selects({ matchLabels: spec.selector }, pod)).map(component), [name]);
      }
      for (const pod of stores) resolve(pod, objects.ConfigMap, secret);
      const root = newFolder();
      writeFileSync(join(root, 'chancery.toml'), settings);
      for (const pod of pods) {
        const { args, variables } = resolve(pod, objects.ConfigMap, secret);
        assert.deepEqual(args, ['serve', component(pod)]);
        assert.ok(variables.CHANCERY_DATABASE_URL && variables.CHANCERY_NATS_URL);
        const CHANCERY_CONFIG = variables.CHANCERY_CONFIG.replace(pod.spec.containers[0].volumeMounts[0].mountPath, root);
        // `connect` reads the settings and contacts nothing.
        const env = { ...IMAGE.environment, ...variables, CHANCERY_CONFIG, CHANCERY_DATA: root };
        const program = start(BINARY, ['connect', 'cursor'], { env });
        await program.until(() => assert.equal(program.child.exitCode, 0));
        assert.doesNotMatch(program.log, /is not a setting/);
        assert.equal(`https://${objects.Ingress[0].spec.rules[0].host}`, variables.CHANCERY_PUBLIC_URL);
      }
    });

    await t.test('keeps the addresses of services and stores in DNS while their pods are unready', () => {
      for (const { metadata, spec } of objects.Service.filter((service) => service.metadata.name.startsWith('chancery-'))) {
        assert.equal(spec.publishNotReadyAddresses ?? false, metadata.name !== 'chancery-gateway', metadata.name);
      }
      const { variables } = resolve(pods[0], objects.ConfigMap, secret);
      for (const store of stores) {
        const url = new URL(variables[{ postgres: 'CHANCERY_DATABASE_URL', nats: 'CHANCERY_NATS_URL' }[store.spec.containers[0].name]]);
        const { spec } = named(objects.Service, url.hostname);
        assert.ok(spec.clusterIP !== 'None' && selects({ matchLabels: spec.selector }, store), url.hostname);
      }
    });

    await t.test('gives a service account and the pod identity rule to the pods that use S3, and to no others', () => {
      const [account] = objects.ServiceAccount;
      const policy = named(objects.NetworkPolicy, 'pod-identity').spec;
      for (const hasAccess of [(pod) => pod.spec.serviceAccountName === account.metadata.name, (pod) => selects(policy.podSelector, pod)]) {
        assert.deepEqual(pods.filter(hasAccess).map(component).toSorted(), ['intake', 'workspace']);
      }
      assert.deepEqual(policy.egress.map(({ to, ports }) => [to.map(({ ipBlock }) => ipBlock.cidr), ports[0].port]), [[['169.254.170.23/32', 'fd00:ec2::23/128'], 80]]);
    });

    if (overlay === 'bundled') {
      await t.test('initializes Postgres with the role script that the compose suite runs', () => {
        const store = templateOf(named(objects.StatefulSet, 'postgres'));
        const mount = store.spec.containers[0].volumeMounts.find(({ mountPath }) => mountPath === '/docker-entrypoint-initdb.d');
        const { data } = named(objects.ConfigMap, store.spec.volumes.find(({ name }) => name === mount.name).configMap.name);
        assert.deepEqual(data, { 'postgres-role.sql': readFileSync(join(ROOT, 'deploy/postgres-role.sql'), 'utf8') });
        assert.equal(store.spec.containers[0].env.find(({ name }) => name === 'POSTGRES_USER').value, 'postgres');
      });
    }

    await t.test('has network policies that let the services reach each other and the stores, and not the reverse', () => {
      for (const pod of pods) {
        for (const other of pods) assert.ok(mayConnect(objects.NetworkPolicy, pod, other, 7701));
        for (const other of stores) {
          const { spec } = named(objects.Service, other.spec.containers[0].name);
          assert.ok(mayConnect(objects.NetworkPolicy, pod, other, spec.ports[0].port));
          assert.ok(!mayConnect(objects.NetworkPolicy, other, pod, 7701));
        }
      }
    });
  });
}

test('the restore component leaves one idle pod, and taking it out brings the services back', async () => {
  const copy = newFolder();
  cpSync(join(ROOT, 'k8s'), copy, { recursive: true });
  appendFileSync(join(copy, 'bundled/kustomization.yaml'), 'components: [../parts/restore]\n');
  const commands = ({ Deployment }) => Deployment.filter(({ spec }) => spec.replicas).map(({ spec }) => spec.template.spec.containers[0].command);
  assert.deepEqual(commands(await apply(join(copy, 'bundled'))), [['sleep', 'infinity']]);
  assert.deepEqual(commands(await apply(join(ROOT, 'k8s/bundled'))), SERVICES.map(() => undefined));
});
