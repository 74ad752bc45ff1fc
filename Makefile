PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed
KUBERNETES := .tools/kubernetes

.PHONY: install demo test test-quick test-cluster test-ray test-deploy test-gpu test-wheel test-models kubernetes-tools lint bench

install: $(INSTALLED)

$(INSTALLED): pyproject.toml constraints.txt
	test -x $(BIN)/pip || $(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@

demo: install
	$(BIN)/ical train jobs/digits.yaml
	$(BIN)/ical compare data.name=digits 'compare.losses=[softmax,ical]'

# The slow tier comes first, so that both processes end together. ARGS reaches pytest.
# ARGS=-n0 keeps the tests in one process, as a debugger needs.
test: install
	$(BIN)/pytest tests/integration tests/unit -n2 --no-loadscope-reorder $(ARGS)

test-quick: install
	$(BIN)/pytest tests/unit -n2 $(ARGS)

test-cluster: test-ray test-deploy

test-ray: install
	$(BIN)/pytest tests/ray $(ARGS)

test-deploy: install
	$(BIN)/pytest tests/deploy $(ARGS)

# On the first GPU, in ten minutes at most. ARGS=--rehearse tries the script on the CPU.
test-gpu: test-models
	$(BIN)/python -m benchmarks.gpu $(ARGS)

test-wheel: install
	.ci/installed wheel

# The tests of k8s/ skip until these are here or on the PATH.
kubernetes-tools: $(KUBERNETES)/bin/kube-apiserver

$(KUBERNETES)/bin/kube-apiserver:
	micromamba create --yes --quiet --prefix '$(CURDIR)/$(KUBERNETES)' --override-channels --channel conda-forge \
		kubernetes-server=1.34 kubernetes-client=1.34 etcd

# The tests that need pretrained weights skip until these are in the cache.
test-models: install
	$(BIN)/python -c 'import timm; timm.create_model("vit_small_patch14_dinov2.lvd142m", pretrained=True)'
	$(BIN)/python -c 'import timm; timm.create_model("resnet18.a1_in1k", pretrained=True)'
	$(BIN)/python -c 'from ical_ray.pipelines.text_encoder import download, language; \
		download.fetch(language.ENGLISH_ENCODER); download.fetch(language.MULTILINGUAL_ENCODER)'

lint: install
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# TEXT_DATA holds mr/, cr/, subj/, mpqa/ and trec/, and FASHION_MNIST and VOC those sets. Else they are downloaded.
# SCALE_DATA holds text/ (banking77/, trec/, mr/, cr/) and cifar/ (cifar10/, cifar100/). The last benchmarks need it.
bench: install
	for name in text_cnn text_backbones text_scaling; do \
		$(BIN)/python -m benchmarks.$$name $(if $(TEXT_DATA),--data '$(TEXT_DATA)') || exit; \
	done
	for name in images image_scaling; do \
		$(BIN)/python -m benchmarks.$$name $(if $(FASHION_MNIST),--data '$(FASHION_MNIST)') || exit; \
	done
	$(BIN)/python -m benchmarks.trials
	$(BIN)/python -m benchmarks.storage
	$(BIN)/python -m benchmarks.command
	$(BIN)/python -m benchmarks.backends
	$(BIN)/python -m benchmarks.hcp --only time $(if $(VOC),--data '$(VOC)')
ifdef SCALE_DATA
	$(BIN)/python -c 'import cleanlab, fasttext, model2vec, setfit' 2>/dev/null || $(BIN)/pip install --quiet --constraint constraints.txt --editable '.[bench]'
	$(BIN)/python -m benchmarks.banking77 --data '$(SCALE_DATA)/text/banking77'
	$(BIN)/python -m benchmarks.whole_job --data '$(SCALE_DATA)/text/banking77'
	$(BIN)/python -m benchmarks.features --banking77 '$(SCALE_DATA)/text/banking77' $(if $(VOC),--voc '$(VOC)')
	$(BIN)/python -m benchmarks.text_default --data '$(SCALE_DATA)/text'
	$(BIN)/python -m benchmarks.audit --data '$(SCALE_DATA)/text'
	$(BIN)/python -m benchmarks.image_defaults --cifar100 '$(SCALE_DATA)/cifar/cifar100' $(if $(VOC),--voc '$(VOC)')
	$(BIN)/python -m benchmarks.scale --data '$(SCALE_DATA)'
else
	@echo 'Banking77, the default models and the scale benchmark are left out: set SCALE_DATA.'
endif
